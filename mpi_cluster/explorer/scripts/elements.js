// What all scripts share. Users' text reaches the page only as text nodes, made by `element`.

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

/** A value as text: in full, or `rounded` as far as the others of its column allow. */
function formatted({ values, words, dates, decimals }, value, rounded = false) {
  if (words) return words[value];
  if (Number.isNaN(value)) return "";
  if (dates) return (new Date(value).toJSON() ?? "").slice(0, dates).replace("T", " ");
  if (rounded) return decimals === null ? value.toPrecision(4) : value.toFixed(decimals);
  if (Number.isSafeInteger(value)) return String(value);
  const shortened = (values instanceof Float32Array ? [7, 8, 9] : [15])
    .map((digits) => Number(value.toPrecision(digits)));
  return String(shortened.find((it) => Math.fround(it) === value) ?? shortened[0]);
}
