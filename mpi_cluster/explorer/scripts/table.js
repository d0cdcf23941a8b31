// The table of clusters, which is sorted by any column and shown a page at a time.

const PAGE_ROWS = 200;

/** A cluster is a row of its level's table. `onPick` gets the one that is clicked. */
function makeTable(palette, onPick) {
  const BY_SIZE = { place: 1, sign: -1 };
  let level, listed, chosen = -1, sorting = BY_SIZE, order = [], page = 0;

  /** List these clusters of a level, with none chosen. */
  function list(newLevel, clusters) {
    [level, listed, chosen] = [newLevel, clusters, -1];
    if (sorting.place >= level.table.length) sorting = BY_SIZE;
    sortTable();
  }

  function choose(cluster) {
    chosen = cluster;
    showTable(cluster < 0 ? page : undefined);
  }

  function sortTable() {
    const { values, words } = level.table[sorting.place];
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    const before = (a, b) => words ? compare(words[a], words[b]) : a - b;
    order = [...listed].sort((a, b) => Number.isNaN(values[a]) - Number.isNaN(values[b]) ||
      sorting.sign * before(values[a], values[b]) || a - b);
    showTable();
  }

  /** A page of it: by default the one with the chosen cluster. */
  function showTable(wanted = Math.max(0, Math.floor(order.indexOf(chosen) / PAGE_ROWS))) {
    page = wanted;
    const first = page * PAGE_ROWS, clusters = order.slice(first, first + PAGE_ROWS);
    const table = $("clusters"), className = (column) => column.words ? "words" : "";
    const heads = level.table.map((column, place) => element("th", {
      className: className(column),
      ariaSort: place !== sorting.place ? null : sorting.sign > 0 ? "ascending" : "descending",
      onclick() {
        sorting = { place, sign: place === sorting.place ? -sorting.sign : 1 };
        sortTable();
      },
    }, column.name));
    table.tHead.replaceChildren(element("tr", {}, ...heads));
    table.tBodies[0].replaceChildren(...clusters.map((cluster) => {
      const cells = level.table.map((column) => {
        const text = formatted(column, column.values[cluster], true);
        if (text.length < 30) return element("td", { className: className(column) }, text);
        return element("td", { className: "words", title: text }, element("div", {}, text));
      });
      cells[0].prepend(swatch(palette[level.hues[cluster]]));
      const onclick = () => onPick(cluster);
      return element("tr", { ariaSelected: cluster === chosen, onclick }, ...cells);
    }));
    $("pager").hidden = order.length <= PAGE_ROWS;
    $("page").textContent = `${first + 1} to ${first + clusters.length} of ${order.length}`;
    $("previous-page").disabled = page === 0;
    $("next-page").disabled = first + PAGE_ROWS >= order.length;
    if (!clusters.includes(chosen)) $("scroll").scrollTop = 0;
  }

  $("previous-page").onclick = () => showTable(page - 1);
  $("next-page").onclick = () => showTable(page + 1);
  return { list, choose };
}
