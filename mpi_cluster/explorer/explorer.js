// The explorer's controls. deck.gl draws, and content.py says what `facts` holds.
// Users' text reaches the page only as text nodes.
"use strict";

const HIDDEN = 0, BEHIND = 128, IN_FRONT = 255; // a point's fourth channel
const RAMP = ["#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#e8d80f"]; // after viridis
const COVER = 0.2; // the share of the stage that dots would cover, if none overlapped
const PAGE_ROWS = 200;
const HOVER_PIXELS = 10;
const ARRAYS = {
  int8: Int8Array, int16: Int16Array, int32: Int32Array,
  float32: Float32Array, float64: Float64Array,
};

const $ = (id) => document.getElementById(id);
const range = (length) => Array.from({ length }, (_, i) => i);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const channels = (colour) => [1, 3, 5].map((i) => parseInt(colour.slice(i, i + 2), 16));

function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

const swatch = (colour) => element("span", { className: "swatch", style: `background:${colour}` });

async function unpack(node) {
  const packed = Uint8Array.fromBase64?.(node.text) ??
    Uint8Array.from(atob(node.text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const body = new Response(stream);
  const Kind = ARRAYS[node.dataset.kind];
  return Kind ? new Kind(await body.arrayBuffer()) : body.json();
}

/** A value as text: in full, or `rounded` as far as the others of its column allow. */
function spelt({ values, words, dates, decimals }, value, rounded = false) {
  if (words) return words[value];
  if (Number.isNaN(value)) return "";
  if (dates) return (new Date(value).toJSON() ?? "").slice(0, dates).replace("T", " ");
  if (rounded) return decimals === null ? value.toPrecision(4) : value.toFixed(decimals);
  if (Number.isSafeInteger(value)) return String(value);
  const shortened = (values instanceof Float32Array ? [7, 8, 9] : [15])
    .map((digits) => Number(value.toPrecision(digits)));
  return String(shortened.find((it) => Math.fround(it) === value) ?? shortened[0]);
}

/** deck.gl's own layers draw a shape for each point, which is far slower without a GPU. */
class Dots extends deck.Layer {
  static layerName = "Dots";

  initializeState() {
    const attributes = this.getAttributeManager();
    attributes.add({
      places: { size: 3, type: "float64", fp64: true, accessor: "getPlace" },
      colours: { size: 4, type: "unorm8", accessor: "getColour" },
    });
    const dots = {
      name: "dots", vs: "uniform dotsUniforms { float size; } dots;", uniformTypes: { size: "f32" },
    };
    const vs = `#version 300 es
      in vec3 places, places64Low;
      in vec4 colours;
      out vec4 colour;
      void main() {
        gl_Position = project_position_to_clipspace(places, places64Low, vec3(0.));
        float depth = gl_Position.z / (1. + abs(gl_Position.z)); // so that nothing is cut off
        bool behind = colours.a < 1.;
        gl_Position.z = colours.a == 0. ? 9. : .49 * depth + (behind ? .5 : -.5);
        gl_PointSize = max(1., dots.size * (behind ? .7 : 1.)) * project.devicePixelRatio;
        colour = vec4(colours.rgb, behind ? 0. : smoothstep(3., 7., dots.size));
      }`;
    const fs = `#version 300 es
      precision highp float;
      in vec4 colour; // the fourth channel is the strength of its rim
      out vec4 fragColor;
      void main() {
        float radius = 2. * length(gl_PointCoord - .5);
        if (radius > 1.) discard;
        fragColor = vec4(colour.rgb * (1. - .3 * colour.a * smoothstep(.6, .9, radius)), 1.);
      }`;
    this.state.model = new luma.Model(this.context.device, {
      ...this.getShaders({ vs, fs, modules: [deck.project32, dots] }),
      bufferLayout: attributes.getBufferLayouts(),
      topology: "point-list",
      isInstanced: false,
    });
  }

  draw() {
    const { model } = this.state;
    model.setVertexCount(this.props.data.length);
    model.shaderInputs.setProps({ dots: { size: this.props.size } });
    model.draw(this.context.renderPass);
  }
}

function explore(facts) {
  const { axes, columns, groups, palette, ruler } = facts;
  const count = facts.rows.length, solid = axes.length === 3;
  const levels = facts.levels.toSorted((a, b) => a.value - b.value);
  const hues = palette.map(channels), grey = channels(facts.grey);
  const rows = Float64Array.from(facts.rows), places = new Float64Array(3 * count);
  for (let i = 1; i < count; i++) rows[i] += rows[i - 1];
  axes.forEach(({ middle, factor }, axis) => facts.places[axis].forEach((value, i) => {
    places[3 * i + axis] = clamp((value - middle) * factor, -1e6, 1e6);
  }));

  let level = facts.levels[0], group = -1, chosen = -1; // `chosen` is a row of the level's table
  let sorting = { place: 1, sign: -1 }, order = [], page = 0;
  let colourOf, points, size, viewState;

  // The picture

  const view = solid
    ? new deck.OrbitView({ orbitAxis: "Z", orthographic: true, near: -1, far: 3 })
    : new deck.OrthographicView({ flipY: false });
  const angles = facts.tilted
    ? { rotationX: 30, rotationOrbit: -35 }
    : { rotationX: 90, rotationOrbit: 0 };
  const stageSize = () => ({ width: $("stage").clientWidth, height: $("stage").clientHeight });
  const viewport = (state = viewState) => view.makeViewport({ ...stageSize(), viewState: state });
  const inGroup = (i) => group < 0 || groups.members[i] === group;
  let picture;

  function render(state = viewState) {
    viewState = state;
    size = dotSize();
    picture.setProps({ viewState, layers: count ? [new Dots({ data: points, size })] : [] });
    showScale();
  }

  /** Call `visit` with the pixel and the depth of every `stride`-th point that is not hidden. */
  function eachOnScreen(stride, visit) {
    const m = viewport().pixelProjectionMatrix, colours = points.attributes.getColour.value;
    for (let i = 0; i < count; i += stride) {
      if (colours[4 * i + 3] === HIDDEN) continue;
      const a = places[3 * i], b = places[3 * i + 1], c = places[3 * i + 2];
      const along = (k) => m[k] * a + m[4 + k] * b + m[8 + k] * c + m[12 + k];
      visit(i, along(0), along(1), along(2), colours[4 * i + 3] === BEHIND);
    }
  }

  /** As large as there is room for. Points that lie on each other need no more than one. */
  function dotSize() {
    const { width, height } = stageSize(), stride = Math.ceil(count / 20_000), cells = new Set();
    let seen = 0;
    eachOnScreen(stride, (_, x, y) => {
      if (x < 0 || x >= width || y < 0 || y >= height) return;
      seen += stride;
      cells.add((x >> 3) * height + (y >> 3));
    });
    return clamp(Math.sqrt(COVER * width * height / Math.min(seen, 32 * cells.size)), 1.5, 8);
  }

  function paint() {
    const colours = new Uint8Array(4 * count), hideNoise = $("hide-noise").checked;
    const byCluster = !colourOf;
    for (let i = 0; i < count; i++) {
      const cluster = level.members[i];
      if (!inGroup(i) || (hideNoise && cluster < 0)) continue;
      const colour = byCluster ? hues[level.hues[cluster]] ?? grey : colourOf(i);
      const faded = chosen >= 0 && cluster !== chosen;
      // Higher points are paler, which shows a surface's relief.
      const height = byCluster && facts.tilted ? places[3 * i + 2] / axes[2].side : 0;
      const tint = faded ? 0.7 : 0.7 * clamp(height, -0.5, 0.5);
      const white = Math.max(tint, 0), own = 1 - Math.abs(tint);
      for (let c = 0; c < 3; c++) colours[4 * i + c] = 245 * white + own * colour[c];
      colours[4 * i + 3] = faded || (byCluster && cluster < 0) ? BEHIND : IN_FRONT;
    }
    const getPlace = points?.attributes.getPlace ?? { value: places, size: 3 };
    const getColour = { value: colours, size: 4, normalized: true };
    points = { length: count, attributes: { getPlace, getColour } };
    render();
  }

  /** The view in which a box takes `share` of the stage. */
  function framing(middle, sides, share, turn) {
    const state = { ...turn, target: middle, zoom: 0 }, flat = viewport(state);
    const { width, height } = stageSize();
    const edges = sides.map((side, axis) => flat.project(middle.with(axis, middle[axis] + side)));
    const centre = flat.project(middle);
    const span = (way) => edges.reduce((sum, end) => sum + Math.abs(end[way] - centre[way]), 0);
    return { ...state, zoom: Math.log2(share * Math.min(width / span(0), height / span(1))) };
  }

  const home = () => framing([0, 0, 0], range(3).map((a) => axes[a]?.side ?? 0), 1, angles);

  /** Frame the points that pass a test. Of those across a periodic edge, the greater part. */
  function goTo(test, share) {
    const members = range(count).filter(test), middle = [0, 0, 0], sides = [0, 0, 0];
    if (!members.length) return;
    axes.forEach(({ period }, axis) => {
      let values = Float64Array.from(members, (i) => places[3 * i + axis]).sort();
      const median = values[values.length >> 1];
      values = values.filter((value) => !period || Math.abs(value - median) <= period / 2);
      middle[axis] = (values[0] + values.at(-1)) / 2;
      sides[axis] = values.at(-1) - values[0];
    });
    const { rotationX, rotationOrbit } = viewState, least = Math.max(...sides) / 5 || 1e-3;
    const box = sides.map((side) => Math.max(side, least));
    render(framing(middle, box, share, { rotationX, rotationOrbit }));
  }

  /** The point under the pointer, or else the nearest one close by, or -1. */
  function pointAt(x, y) {
    let best = -1, least = Infinity;
    eachOnScreen(1, (i, across, down, depth, behind) => {
      const distance = Math.sqrt((across - x) ** 2 + (down - y) ** 2);
      if (distance > HOVER_PIXELS) return;
      const nearness = 4 * behind + Math.atan(depth) + distance / 1e6; // always under 9
      const score = distance > size / 2 ? 9 + distance : nearness;
      if (score < least) [best, least] = [i, score];
    });
    return best;
  }

  function showTip({ x, y }) {
    const i = x < 0 ? -1 : pointAt(x, y), tip = $("tip");
    tip.hidden = i < 0;
    if (tip.hidden) return;
    let row = rows[i];
    const file = facts.files.find(([, length]) => row < length || ((row -= length), false));
    const lines = [
      ["cluster", level.table[0].values[level.members[i]] ?? "noise"],
      ["row", file ? `${row} of ${file[0]}` : row],
      ...columns.map((column) => [column.name, spelt(column, column.values[i])]),
    ];
    tip.replaceChildren(...lines.map(([name, text]) =>
      element("tr", {}, element("th", {}, name), element("td", {}, text))));
    const { width, height } = stageSize();
    const fits = x + 16 + tip.offsetWidth < width;
    tip.style.left = `${fits ? x + 16 : Math.max(0, x - 16 - tip.offsetWidth)}px`;
    tip.style.top = `${Math.max(0, Math.min(y + 16, height - tip.offsetHeight))}px`;
  }

  /** The directions of the axes, and a bar of a round length. */
  function showScale() {
    const unit = viewport({ ...viewState, target: [0, 0, 0], zoom: 5, zoomX: 5, zoomY: 5 });
    const [left, top] = unit.project([0, 0, 0]);
    $("compass").replaceChildren(...axes.flatMap(({ name }, axis) => {
      const [x, y] = unit.project(range(3).map((a) => Number(a === axis)));
      const across = x - left, down = y - top, length = Math.hypot(across, down);
      return length < 6 ? [] : [
        element("i", { style: `width:${length}px; rotate:${Math.atan2(down, across)}rad` }),
        element("span", { style: `left:${1.3 * across - 3}px; top:${1.3 * down}px` }, name),
      ];
    }));
    if (!ruler) return;
    let pixel = ruler.length / 2 ** viewport().zoom;
    if (ruler.turn) {
      const latitude = viewState.target[1] / axes[1].factor + axes[1].middle;
      pixel *= Math.max(Math.cos(2 * Math.PI * latitude / ruler.turn), 0.01);
    }
    const decade = 10 ** Math.floor(Math.log10(150 * pixel));
    const length = [5, 2, 1].find((k) => k * decade <= 150 * pixel) * decade;
    const onEarth = length < 1e3 ? [length, "m"] : [length / 1e3, "km"];
    const [number, name] = ruler.turn ? onEarth : [length, ruler.unit];
    $("ruler").textContent = `${Number(number.toPrecision(1))} ${name}`;
    $("ruler").style.width = `${length / pixel}px`;
  }

  // Colour by a column: by the palette for text or a few whole numbers, or else along a ramp.

  function colourBy(column) {
    $("legend").replaceChildren();
    colourOf = null;
    if (!column) return;
    const { values, words } = column, tally = new Map();
    for (const value of values) {
      if (words || tally.size <= hues.length) tally.set(value, (tally.get(value) ?? 0) + 1);
    }
    const line = (...children) => $("legend").append(element("div", {}, ...children));
    line(element("b", {}, column.name));
    tally.delete(NaN);
    if (words || (tally.size < hues.length && [...tally.keys()].every(Number.isInteger))) {
      const keys = [...tally.keys()].sort((a, b) => words ? tally.get(b) - tally.get(a) : a - b);
      const hueOf = new Map(keys.map((key, place) => [key, hues[place % hues.length]]));
      colourOf = (i) => hueOf.get(values[i]) ?? grey;
      keys.slice(0, hues.length).forEach((key, k) => line(swatch(palette[k]), spelt(column, key)));
      if (keys.length > hues.length) line(`and ${keys.length - hues.length} more`);
      return;
    }
    const sorted = values.filter(Number.isFinite).sort(), cut = Math.floor(sorted.length / 100);
    const skip = sorted[cut] < sorted.at(-1 - cut) ? cut : 0; // far values would dull the rest
    const low = sorted[skip], high = sorted.at(-1 - skip), stops = RAMP.map(channels);
    const shades = range(256).map((shade) => {
      const at = shade / 256 * (stops.length - 1);
      const from = stops[Math.floor(at)], to = stops[Math.ceil(at)];
      return from.map((channel, c) => channel + (at % 1) * (to[c] - channel));
    });
    const along = (value) => clamp((value - low) / (high - low || 1), 0, 1);
    colourOf = (i) => shades[Math.round(255 * along(values[i]))] ?? grey;
    line(spelt(column, low, true));
    const style = `background:linear-gradient(90deg,${RAMP})`;
    $("legend").append(element("div", { className: "ramp", style }));
    line(spelt(column, high, true));
  }

  // The table

  function sortTable() {
    const { values, words } = level.table[sorting.place], shown = new Set();
    level.members.forEach((cluster, i) => cluster >= 0 && inGroup(i) && shown.add(cluster));
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    const before = (a, b) => words ? compare(words[a], words[b]) : a - b;
    order = [...shown].sort((a, b) => Number.isNaN(values[a]) - Number.isNaN(values[b]) ||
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
        const text = spelt(column, column.values[cluster], true);
        if (text.length < 30) return element("td", { className: className(column) }, text);
        return element("td", { className: "words", title: text }, element("div", {}, text));
      });
      cells[0].prepend(swatch(palette[level.hues[cluster]]));
      const onclick = () => {
        choose(cluster);
        goTo((i) => level.members[i] === cluster, 0.6);
      };
      return element("tr", { ariaSelected: cluster === chosen, onclick }, ...cells);
    }));
    $("pager").hidden = order.length <= PAGE_ROWS;
    $("page").textContent = `${first + 1} to ${first + clusters.length} of ${order.length}`;
    $("previous-page").disabled = page === 0;
    $("next-page").disabled = first + PAGE_ROWS >= order.length;
    if (!clusters.includes(chosen)) $("scroll").scrollTop = 0;
  }

  function choose(cluster) {
    chosen = cluster;
    showTable(cluster < 0 ? page : undefined);
    paint();
  }

  // The controls

  function showLevelAndGroup() {
    level = levels[$("level").value];
    group = Number($("group").value);
    chosen = -1;
    if (sorting.place >= level.table.length) sorting = { place: 1, sign: -1 };
    $("found").textContent = level.found;
    $("among").textContent = level.among;
    $("recipe").textContent = [facts.recipe, level.name, level.noise].filter(Boolean).join(" · ");
    $("level-name").textContent = level.name;
    if (groups) {
      const { names } = groups;
      $("group-name").textContent = $("group-name").title =
        `${names.name}: ${group < 0 ? "all" : spelt(names, names.values[group])}`;
    }
    sortTable();
    paint();
  }

  function stepGroup(step) {
    $("group").valueAsNumber += step;
    showLevelAndGroup();
  }

  $("origin").textContent = facts.origin;
  $("notes").append(...facts.notes.map((note) => element("p", {}, note)));
  $("hint").textContent = `${solid ? "Drag to turn, with Shift to pan" : "Drag to pan"}. ` +
    "Scroll to zoom. Click a point or a row to pick its cluster.";
  for (const { name } of [{ name: "cluster" }, ...columns]) $("colour").add(new Option(name));
  Object.assign($("level"), { max: levels.length - 1, value: levels.indexOf(level) });
  Object.assign($("group"), { max: (groups?.names.values.length ?? 0) - 1, value: -1 });
  $("levels").hidden = levels.length < 2;
  $("groups").hidden = !groups;
  $("level").oninput = $("group").oninput = showLevelAndGroup;
  $("previous-group").onclick = () => stepGroup(-1);
  $("next-group").onclick = () => stepGroup(1);
  $("previous-page").onclick = () => showTable(page - 1);
  $("next-page").onclick = () => showTable(page + 1);
  $("hide-noise").onchange = paint;
  $("colour").onchange = () => {
    colourBy(columns[$("colour").selectedIndex - 1]);
    paint();
  };
  $("home").onclick = () => {
    viewState = home();
    choose(-1);
    if (group >= 0) goTo(inGroup, 0.9);
  };

  viewState = home();
  picture = new deck.Deck({
    canvas: $("canvas"),
    views: view,
    viewState,
    controller: { doubleClickZoom: false, scrollZoom: { speed: 0.02 } },
    getCursor: ({ isDragging }) => isDragging ? "grabbing" : "crosshair",
    onViewStateChange(change) {
      $("tip").hidden = true;
      render(change.viewState);
    },
    onHover: showTip,
    onClick({ x, y }) {
      choose(level.members[pointAt(x, y)] ?? -1);
      document.querySelector("tr[aria-selected=true]")?.scrollIntoView({ block: "center" });
    },
    onAfterRender: () => ($("status").hidden = true),
    onError: fail,
  });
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
