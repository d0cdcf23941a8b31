// Colours by a column: from the palette for text or a few whole numbers, or else along a ramp.

const RAMP = ["#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#e8d80f"]; // after viridis

/** Fills in the legend, and returns a function from a point's index to its three channels. */
function colourBy(column, facts) {
  const { palette } = facts, hues = palette.map(channels), grey = channels(facts.grey);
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
    const listed = keys.slice(0, hues.length);
    listed.forEach((key, k) => line(swatch(palette[k]), formatted(column, key)));
    if (keys.length > hues.length) line(`and ${keys.length - hues.length} more`);
    return (i) => hueOf.get(values[i]) ?? grey;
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
  line(formatted(column, low, true));
  const style = `background:linear-gradient(90deg,${RAMP})`;
  $("legend").append(element("div", { className: "ramp", style }));
  line(formatted(column, high, true));
  return (i) => shades[Math.round(255 * along(values[i]))] ?? grey;
}
