"""Matplotlib figures that are laid out in CSS pixels, and saved as inline SVG or as PNG."""

import base64
import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from PIL.Image import Image

from mpi_cluster.reporting.canvas import View
from mpi_cluster.reporting.markup import Html
from mpi_cluster.reporting.projection import Map
from mpi_cluster.reporting.style import BOTTOM, CHARTS, LEFT, OVERSAMPLING, RIGHT, TOP


class Rectangle(NamedTuple):
    """In CSS pixels from the chart's top left corner."""

    left: float
    top: float
    width: float
    height: float


@contextmanager
def house_style() -> Iterator[None]:
    """Charts are made and saved in here, where no user's matplotlibrc reaches."""
    with matplotlib.style.context(["default", CHARTS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        yield


class Chart:
    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = width, height
        self.figure = Figure(figsize=(width / 72, height / 72), dpi=72)
        self._images: list[tuple[Image, Rectangle]] = []

    def axes(self, box: Rectangle | None = None, image: Image | None = None) -> Axes:
        """A plot in `box`, or in all of the chart, with `image` filling it."""
        box = box or Rectangle(LEFT, TOP, self.width - LEFT - RIGHT, self.height - TOP - BOTTOM)
        axes = self.figure.add_axes(self._fractions(box))
        axes.locator_params(axis="x", nbins=max(2, min(8, int(box.width / 75))))
        axes.locator_params(axis="y", nbins=max(2, min(8, int(box.height / 34))))
        if image is not None:
            axes.spines[:].set_visible(True)
            self._images.append((image, box))
        return axes

    def svg(self) -> Html:
        """Images go in as they are. Matplotlib would store four bytes a pixel in place of one."""
        buffer = io.StringIO()
        self.figure.savefig(buffer, format="svg", transparent=True)
        text = buffer.getvalue()
        body = re.sub(r"\n *", " ", text[text.index("</metadata>") + len("</metadata>") :])
        images = "".join(_image_element(*each) for each in self._images)
        return Html(f'<svg viewBox="0 0 {self.width:g} {self.height:g}">{images}{body}')

    def png(self, software: str) -> bytes:
        for image, box in self._images:
            below = self.figure.add_axes(self._fractions(box), zorder=-1)
            below.imshow(image, aspect="auto", interpolation="nearest")
            below.set_axis_off()
        buffer = io.BytesIO()
        self.figure.savefig(
            buffer, format="png", dpi=72 * OVERSAMPLING, metadata={"Software": software}
        )
        return buffer.getvalue()

    def _fractions(self, box: Rectangle) -> tuple[float, float, float, float]:
        bottom = 1 - (box.top + box.height) / self.height
        return box.left / self.width, bottom, box.width / self.width, box.height / self.height


def image_chart(width: int, size: tuple[int, int], image: Image) -> tuple[Chart, Axes]:
    """One plot of `size`, filled by `image`, in the middle of a chart."""
    chart = Chart(width, TOP + size[1] + BOTTOM)
    return chart, chart.axes(Rectangle((width + LEFT - RIGHT - size[0]) // 2, TOP, *size), image)


def show_view(axes: Axes, view: View) -> None:
    """Set a plot's limits and labels."""
    across, up = (view.projection.names[each] for each in view.pair)
    axes.set(xlim=view.frame[:2], ylim=view.frame[2:], xlabel=across, ylabel=up)
    if isinstance(view.projection, Map):
        turn = view.projection.turn
        if view.frame[1] - view.frame[0] > 120:  # degrees, in thirties and sixties
            axes.xaxis.set_major_locator(MaxNLocator(7, steps=[3, 6, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: _longitude(x, turn)))


def _longitude(value: float, turn: float) -> str:
    return f"{round(math.remainder(value, turn), 9) + 0:.8g}".replace("-", "\N{MINUS SIGN}")


def label_logarithmic(axis: Axis, sparse: bool = False) -> None:
    """Plain numbers on a logarithmic axis, whose own labels need the mathematics parser."""
    low, high = sorted(axis.get_view_interval())
    if low <= 0:
        axis.set_major_locator(FixedLocator([0, *10.0 ** np.arange(math.log10(high))]))
    elif high > 4 * low:
        subs = (1,) if sparse or high > 200 * low else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=subs, numticks=5 if sparse else 8))
    else:
        axis.set_major_locator(MaxNLocator(5))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_compact)


def label_counts(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(_compact)


def _compact(value: float, _: float) -> str:
    """1500 as 1.5k."""
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if unit <= value < 1000 * unit:
            return f"{value / unit:.4g}{suffix}"
    return f"{value:.4g}"


def data_address(image: Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=3)  # at 1, zlib-ng leaves speckle 60% larger
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _image_element(image: Image, box: Rectangle) -> str:
    return (
        f'<image x="{box.left:g}" y="{box.top:g}" width="{box.width:g}" height="{box.height:g}" '
        'preserveAspectRatio="none" '
        f'href="{data_address(image)}"/>'
    )
