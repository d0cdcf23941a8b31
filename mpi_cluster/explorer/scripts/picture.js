// The picture: where each point is on the screen, the view, and its compass and ruler.

const COVER = 0.2; // the share of the stage that dots would cover, if none overlapped
const HOVER_PIXELS = 10; // how far from a point the pointer may be

/** `onHover` gets a point's index and the pointer's pixel, and `onClick` the index. -1 is none. */
function makePicture(facts, { onHover, onClick, onError }) {
  const { axes, ruler } = facts;
  const count = facts.rows.length, solid = axes.length === 3, places = new Float64Array(3 * count);
  axes.forEach(({ middle, factor }, axis) => facts.places[axis].forEach((value, i) => {
    places[3 * i + axis] = clamp((value - middle) * factor, -1e6, 1e6);
  }));
  let points, size, viewState;

  const view = solid
    ? new deck.OrbitView({ orbitAxis: "Z", orthographic: true, near: -1, far: 3 })
    : new deck.OrthographicView({ flipY: false });
  const angles = facts.tilted
    ? { rotationX: 30, rotationOrbit: -35 }
    : { rotationX: 90, rotationOrbit: 0 };
  const stageSize = () => ({ width: $("stage").clientWidth, height: $("stage").clientHeight });
  const viewport = (state = viewState) => view.makeViewport({ ...stageSize(), viewState: state });

  function render(state = viewState) {
    viewState = state;
    size = dotSize();
    canvas.setProps({ viewState, layers: count ? [new Dots({ data: points, size })] : [] });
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

  /** Of four channels for each point. */
  function setColours(colours) {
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

  viewState = home();
  const canvas = new deck.Deck({
    canvas: $("canvas"),
    views: view,
    viewState,
    controller: { doubleClickZoom: false, scrollZoom: { speed: 0.02 } },
    getCursor: ({ isDragging }) => isDragging ? "grabbing" : "crosshair",
    onViewStateChange(change) {
      $("tip").hidden = true;
      render(change.viewState);
    },
    onHover: ({ x, y }) => onHover(x < 0 ? -1 : pointAt(x, y), x, y),
    onClick: ({ x, y }) => onClick(pointAt(x, y)),
    onAfterRender: () => ($("status").hidden = true),
    onError,
  });
  /** From -0.5 to 0.5 within the frame, or 0 where the third axis is no height. */
  const heightOf = (i) => facts.tilted ? places[3 * i + 2] / axes[2].side : 0;
  return { solid, heightOf, setColours, goTo, goHome: () => render(home()) };
}
