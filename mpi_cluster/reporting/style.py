"""How the page and its charts look."""

from typing import Any

INK = "#1c2430"
MUTED = "#5d6878"
RULE = "#dde2e9"
ACCENT = "#2563c9"
HIGHLIGHT = "#d6304a"

WIDE = 1000  # the page's column, in CSS pixels
HALF, THIRD = 484, 332
LEFT, RIGHT, TOP, BOTTOM = 80, 16, 22, 48  # room round a plot for its labels
OVERSAMPLING = 2  # image pixels along one CSS pixel

# Sizes are in points, and a chart has one point to the CSS pixel.
CHARTS: dict[str, Any] = {
    "axes.edgecolor": "#b9c1cc",
    "axes.facecolor": "none",
    "axes.formatter.limits": (-3, 7),
    "axes.formatter.offset_threshold": 6,
    "axes.labelcolor": INK,
    "axes.labelpad": 6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 13,
    "axes.axisbelow": True,
    "font.size": 12,
    "grid.color": "#ebeef2",
    "legend.frameon": False,
    "lines.linewidth": 2,
    "svg.fonttype": "none",
    "svg.hashsalt": "mpi-cluster",
    "text.color": INK,
    "text.parse_math": False,  # a $ in a name is a dollar
    "xtick.color": "#b9c1cc",
    "xtick.labelcolor": MUTED,
    "ytick.color": "#b9c1cc",
    "ytick.labelcolor": MUTED,
}

DASHED: dict[str, Any] = {"color": HIGHLIGHT, "linewidth": 1.3, "linestyle": (0, (5, 3))}
CENTRED: dict[str, Any] = {"ha": "center", "va": "center_baseline", "size": 11.5}
BADGE = {"boxstyle": "round,pad=0.3,rounding_size=0.6", "facecolor": "white", "linewidth": 1.3}

CSS = f"""
:root {{ color-scheme: only light; print-color-adjust: exact }}
body {{ max-width: {WIDE}px; margin: 0 auto; padding: 48px 24px; background: white; color: {INK};
  font: 15px/1.55 Inter, system-ui, "Segoe UI", Helvetica, Arial, sans-serif }}
header p, footer, figcaption, th, summary, .tiles span {{ color: {MUTED} }}
header p {{ margin: 0 }}
h1 {{ margin: 4px 0 22px; font-size: 38px; line-height: 1.15; letter-spacing: -.02em }}
h1 span {{ color: {MUTED}; font-weight: 400 }}
h2 {{ margin: 0 0 16px; font-size: 21px; letter-spacing: -.01em }}
section, footer {{ margin-top: 40px; padding-top: 24px; border-top: 1px solid {RULE} }}
p, li, pre, .words td, .tiles div {{ overflow-wrap: anywhere }}
ul {{ margin: 16px 0 0; padding-left: 18px }}
.tiles {{ display: flex; flex-wrap: wrap; gap: 12px 36px; padding: 16px 22px; background: #f4f6f9;
  border-radius: 8px }}
.tiles b {{ display: block; font-size: 21px; font-weight: 600 }}
.tiles span, figcaption, footer {{ font-size: 13.5px }}
.warning {{ padding: 10px 16px; border-left: 4px solid #e0a100; background: #fff8e4 }}
.pair {{ display: grid; grid-template-columns: 1fr 1fr; gap: 0 {WIDE - 2 * HALF}px }}
figure {{ min-width: 0; margin: 20px 0 0; break-inside: avoid }}
figcaption {{ margin-top: 6px }}
figcaption b {{ color: {INK}; font-weight: 600 }}
svg {{ display: block; width: 100%; height: auto; overflow: visible }}
svg text {{ font-family: inherit !important }}
.thirds {{ display: grid; grid-template-columns: repeat(3, 1fr); gap: 0 2px; align-items: end }}
.thirds figcaption {{ margin: 0 0 0 {LEFT}px; overflow-wrap: anywhere }}
.gallery {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(150px, 1fr));
  gap: 0 16px }}
.gallery svg {{ border: 1px solid {RULE}; border-radius: 6px; box-sizing: border-box }}
.gallery figcaption {{ margin-top: 3px; font-size: 12.5px; line-height: 1.35 }}
.scroll {{ margin-top: 20px; overflow-x: auto }}
table {{ width: 100%; border-collapse: collapse; font-size: 14px }}
th, td {{ padding: 5px 0 5px 18px; border-bottom: 1px solid {RULE}; text-align: left }}
th {{ font-weight: 500 }}
th:first-child, td:first-child {{ padding-left: 0; text-align: left; white-space: nowrap }}
.figures {{ font-variant-numeric: tabular-nums; white-space: nowrap }}
.figures :is(th, td):not(:first-child) {{ text-align: right }}
.words td:first-child {{ width: 150px; color: {MUTED}; vertical-align: top }}
.swatch {{ display: inline-block; width: 11px; height: 11px; margin-right: 9px;
  border-radius: 50% }}
.bar {{ height: 9px; min-width: 1px; border-radius: 2px }}
details {{ margin-top: 16px }}
summary {{ cursor: pointer }}
pre {{ padding: 14px 18px; background: #f4f6f9; border-radius: 8px; font-size: 13px;
  white-space: pre-wrap }}
@media screen and (max-width: 720px) {{
  .pair, .thirds {{ grid-template-columns: 1fr }}
  h1 {{ font-size: 28px }}
}}
"""
