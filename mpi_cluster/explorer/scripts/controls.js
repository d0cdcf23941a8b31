// The page's state and controls. content.py says what `facts` holds.

const ARRAYS = {
  int8: Int8Array, int16: Int16Array, int32: Int32Array,
  float32: Float32Array, float64: Float64Array,
};

async function unpack(node) {
  const packed = Uint8Array.fromBase64?.(node.text) ??
    Uint8Array.from(atob(node.text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const body = new Response(stream);
  const Kind = ARRAYS[node.dataset.kind];
  return Kind ? new Kind(await body.arrayBuffer()) : body.json();
}

function explore(facts) {
  const { columns, groups, palette } = facts, count = facts.rows.length;
  const levels = facts.levels.toSorted((a, b) => a.value - b.value);
  const hues = palette.map(channels), grey = channels(facts.grey);
  const rows = Float64Array.from(facts.rows); // which are stored as steps
  for (let i = 1; i < count; i++) rows[i] += rows[i - 1];

  let level = facts.levels[0], group = -1, chosen = -1; // `chosen` is a row of the level's table
  let colourOf = null; // or else the points are coloured by a column
  const inGroup = (i) => group < 0 || groups.members[i] === group;

  const picture = makePicture(facts, {
    onHover: showTip,
    onClick(i) {
      choose(level.members[i] ?? -1);
      document.querySelector("tr[aria-selected=true]")?.scrollIntoView({ block: "center" });
    },
    onError: fail,
  });
  const table = makeTable(palette, (cluster) => {
    choose(cluster);
    picture.goTo((i) => level.members[i] === cluster, 0.6);
  });

  function paint() {
    const colours = new Uint8Array(4 * count), hideNoise = $("hide-noise").checked;
    const byCluster = !colourOf;
    for (let i = 0; i < count; i++) {
      const cluster = level.members[i];
      if (!inGroup(i) || (hideNoise && cluster < 0)) continue;
      const colour = byCluster ? hues[level.hues[cluster]] ?? grey : colourOf(i);
      const faded = chosen >= 0 && cluster !== chosen;
      // Higher points are paler, which shows a surface's relief.
      const height = byCluster ? picture.heightOf(i) : 0;
      const tint = faded ? 0.7 : 0.7 * clamp(height, -0.5, 0.5);
      const white = Math.max(tint, 0), own = 1 - Math.abs(tint);
      for (let c = 0; c < 3; c++) colours[4 * i + c] = 245 * white + own * colour[c];
      colours[4 * i + 3] = faded || (byCluster && cluster < 0) ? BEHIND : IN_FRONT;
    }
    picture.setColours(colours);
  }

  function showTip(i, x, y) {
    const tip = $("tip");
    tip.hidden = i < 0;
    if (tip.hidden) return;
    let row = rows[i];
    const file = facts.files.find(([, length]) => row < length || ((row -= length), false));
    const lines = [
      ["cluster", level.table[0].values[level.members[i]] ?? "noise"],
      ["row", file ? `${row} of ${file[0]}` : row],
      ...columns.map((column) => [column.name, formatted(column, column.values[i])]),
    ];
    tip.replaceChildren(...lines.map(([name, text]) =>
      element("tr", {}, element("th", {}, name), element("td", {}, text))));
    const { clientWidth: width, clientHeight: height } = $("stage");
    const fits = x + 16 + tip.offsetWidth < width;
    tip.style.left = `${fits ? x + 16 : Math.max(0, x - 16 - tip.offsetWidth)}px`;
    tip.style.top = `${Math.max(0, Math.min(y + 16, height - tip.offsetHeight))}px`;
  }

  function choose(cluster) {
    chosen = cluster;
    table.choose(cluster);
    paint();
  }

  function showLevelAndGroup() {
    level = levels[$("level").value];
    group = Number($("group").value);
    chosen = -1;
    $("found").textContent = level.found;
    $("among").textContent = level.among;
    $("recipe").textContent = [facts.recipe, level.name, level.noise].filter(Boolean).join(" · ");
    $("level-name").textContent = level.name;
    if (groups) {
      const { names } = groups;
      $("group-name").textContent = $("group-name").title =
        `${names.name}: ${group < 0 ? "all" : formatted(names, names.values[group])}`;
    }
    const clusters = level.members.filter((cluster, i) => cluster >= 0 && inGroup(i));
    table.list(level, new Set(clusters));
    paint();
  }

  function stepGroup(step) {
    $("group").valueAsNumber += step;
    showLevelAndGroup();
  }

  $("origin").textContent = facts.origin;
  $("notes").append(...facts.notes.map((note) => element("p", {}, note)));
  $("hint").textContent = `${picture.solid ? "Drag to turn, with Shift" : "Drag"} to pan. ` +
    "Scroll to zoom. Click a point or a row to pick its cluster.";
  for (const { name } of [{ name: "cluster" }, ...columns]) $("colour").add(new Option(name));
  Object.assign($("level"), { max: levels.length - 1, value: levels.indexOf(level) });
  Object.assign($("group"), { max: (groups?.names.values.length ?? 0) - 1, value: -1 });
  $("levels").hidden = levels.length < 2;
  $("groups").hidden = !groups;
  $("level").oninput = $("group").oninput = showLevelAndGroup;
  $("previous-group").onclick = () => stepGroup(-1);
  $("next-group").onclick = () => stepGroup(1);
  $("hide-noise").onchange = paint;
  $("colour").onchange = () => {
    const column = columns[$("colour").selectedIndex - 1];
    $("legend").replaceChildren();
    colourOf = column ? colourBy(column, facts) : null;
    paint();
  };
  $("home").onclick = () => {
    picture.goHome();
    choose(-1);
    if (group >= 0) picture.goTo(inGroup, 0.9);
  };
  showLevelAndGroup();
}

function fail(error) {
  $("status").hidden = false;
  $("status").textContent = `The points cannot be drawn; this page needs WebGL 2. ${error.message}`;
  console.error(error);
}

Promise.all([...document.querySelectorAll("script[data-kind]")].map(unpack))
  .then((blobs) => explore(JSON.parse($("facts").text, (_, it) => blobs[it?.blob] ?? it)))
  .catch(fail);
