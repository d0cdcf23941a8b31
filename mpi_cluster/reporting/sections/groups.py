"""Some of the groups, each in a picture of its own."""

from mpi_cluster.base.wording import counted
from mpi_cluster.reporting.charts import image_chart, show_view
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.markup import Html, percent, section, shortened, tag
from mpi_cluster.reporting.panels import MOST_PANELS, PANEL_POINTS, Panels
from mpi_cluster.reporting.rows import values_at
from mpi_cluster.reporting.scene import Scene
from mpi_cluster.reporting.size_summary import SizeSummary
from mpi_cluster.reporting.stored import Stored
from mpi_cluster.reporting.style import THIRD
from mpi_cluster.reporting.values import value_texts
from mpi_cluster.storage.contents import Groups, Sliceable


def groups_section(result: Stored, scene: Scene | None) -> str:
    groups = result.groups
    if groups is None or len(groups.size) < 2:
        return ""
    count, sizes, clusters = (
        len(groups.size),
        SizeSummary.of(groups.size),
        SizeSummary.of(groups.clusters),
    )
    column = shortened(str(result.config["input"]["group"]), 60)
    sentences = [
        f"By {column}, there are {count:,} groups, and no cluster spans two.",
        f"A group has {_range(sizes, 'point')} and {_range(clusters, 'cluster')}.",
    ]
    if clusters.sizes[-1] == 0:
        sentences.append(f"All noise: {counted(int(clusters.clusters[-1]), 'group')}.")
    if scene is None or scene.panels is None:
        return section("Groups", tag("p", " ".join(sentences)))
    if count > MOST_PANELS:
        sentences.append(f"Here are {MOST_PANELS}, evenly by name, with the largest.")
    sentences.append("Colours are dealt anew for these pictures.")
    if sizes.sizes[0] > PANEL_POINTS:
        sentences.append(f"Of a large one, about {PANEL_POINTS:,} points are drawn.")
    panels = _panels(groups, scene.panels, result.zones.get("group"))
    return section("Groups", tag("p", " ".join(sentences)), panels)


def _range(summary: SizeSummary, noun: str) -> str:
    most, least = summary.sizes[[0, -1]].tolist()
    if most == least:
        return counted(most, noun)
    return f"{least:,} to {most:,} {noun}s (median {summary.median:,})"


def _panels(groups: Groups[Sliceable], panels: Panels, zone: str | None) -> Html:
    numbers, canvases, figures = panels.numbers.tolist(), list(panels.canvases()), []
    pictures = [canvas.dots() for canvas in canvases]
    names = value_texts(values_at(groups.name, numbers), zone)
    # In the main picture, other groups may be a cluster's neighbours in every colour.
    images = Colouring.of(pictures).paint(pictures)
    for number, name, canvas, image in zip(numbers, names, canvases, images, strict=True):
        chart, axes = image_chart(THIRD, canvas.size, image)
        show_view(axes, canvas.view)
        size, clusters, noise = (
            int(it[number]) for it in (groups.size, groups.clusters, groups.noise)
        )
        counts = f"{counted(clusters, 'cluster')}, {percent(noise, size)} noise"
        caption = tag(
            "figcaption", tag("b", name), f" · {counted(size, 'point')}", tag("div", counts)
        )
        figures.append(tag("figure", caption, chart.svg()))
    return tag("div", *figures, class_="thirds")
