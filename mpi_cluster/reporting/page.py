"""The report as a whole: the page, or the picture under its headline."""

import numpy as np

from mpi_cluster.reporting import picture
from mpi_cluster.reporting.charts import Chart, house_style
from mpi_cluster.reporting.colours import Colouring
from mpi_cluster.reporting.drawing import Drawing
from mpi_cluster.reporting.markup import Html, document, fragment
from mpi_cluster.reporting.scene import INPUT_LOST, Scene, load_scene
from mpi_cluster.reporting.sections import (
    answer,
    close_ups,
    condensed,
    contrasts,
    division,
    findings,
    groups,
    hierarchy,
    merging,
    peaks,
    sizes,
    statistics,
    sweep,
    timing,
)
from mpi_cluster.reporting.size_summary import SizeSummary
from mpi_cluster.reporting.stored import Stored
from mpi_cluster.reporting.style import CSS, LEFT, MUTED, WIDE

# The page can neither run a script nor fetch anything.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def draw_report(
    result: Stored, as_picture: bool, signature: str, drawing: Drawing | None = None
) -> tuple[bytes, list[str]]:
    """The file's content, and warnings for the user."""
    with house_style(), np.errstate(all="ignore"):  # fill values such as 1e308 overflow
        scene, warnings = load_scene(result, drawing)
        summary = SizeSummary.of(result.clusters.size, least=1)  # `predict` leaves some empty
        if as_picture:
            return _poster(result, scene, summary, bool(warnings)).png(signature), warnings
        body = _body(result, scene, summary, warnings)
    return document(answer.title(result), signature, POLICY, CSS, body), warnings


def _body(result: Stored, scene: Scene | None, summary: SizeSummary, warnings: list[str]) -> Html:
    parts: list[str] = [answer.header(result, warnings)]
    colouring = Colouring(np.empty(0, np.int64), np.empty(0, np.uint8))
    if scene is not None:
        colouring = scene.colouring
        parts += picture.picture_figures(result, scene, summary.largest)
    parts += [sweep.sweep_section(result), groups.groups_section(result, scene)]
    if scene is not None and scene.gallery:
        parts.append(close_ups.close_ups_section(result, scene, scene.gallery))
    with_points = scene if scene is not None and not scene.stand_in else None
    return fragment(
        [
            *parts,
            sizes.sizes_section(result, summary, colouring),
            contrasts.contrasts_section(result, summary.largest, scene),
            statistics.shapes_section(result, summary.largest, colouring),
            statistics.statistics_section(result, summary.largest, colouring),
            findings.findings_section(result, with_points),
            condensed.condensed_section(result, colouring),
            merging.merging_section(result),
            peaks.peaks_section(result, colouring),
            hierarchy.hierarchy_section(result, colouring),
            division.division_section(result, with_points),
            timing.timing_section(result.run),
            answer.record(result),
        ]
    )


def _poster(result: Stored, scene: Scene | None, summary: SizeSummary, no_input: bool) -> Chart:
    head = 56
    if scene is None:
        chart = Chart(WIDE, head + 24)
    else:
        chart = picture.cluster_picture(scene, summary.largest, head, crop=True)
    remark = INPUT_LOST if no_input else ""
    for text, down, size, style in (
        (" ".join(answer.headline(result)), 34, 20, {"weight": "bold"}),
        (remark or answer.recipe(result), 56, 12, {"color": MUTED}),
    ):
        chart.figure.text(LEFT / chart.width, 1 - down / chart.height, text, style, size=size)
    return chart
