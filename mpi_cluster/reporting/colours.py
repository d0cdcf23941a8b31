"""Colours that tell neighbouring clusters apart, shaded by the number of points."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor

from mpi_cluster.arrays import Array, Floats, Ints, starts_of
from mpi_cluster.kernels.columns import group_rows
from mpi_cluster.kernels.raster import choose_colours

PALETTE = (
    *("#2563c9", "#f07f0e", "#1a9e57", "#d6304a", "#8a52d1", "#14b4cc"),
    *("#e3b505", "#ea6bbb", "#8c5a2b", "#93c11f", "#1d2a6b", "#0b6b66"),
)
NOISE_GREY = "#b4bac4"
SHADES = 6  # of each colour. With the palette, this bounds a picture at 6.3 bits a pixel
PALEST, DARKEST = 0.2, 0.14  # the share of white, and of black


@dataclass(frozen=True)
class Colouring:
    labels: Ints  # of the clusters that can be seen, ascending
    colours: Array  # their places in the palette

    @classmethod
    def of(cls, pictures: list[Array]) -> "Colouring":
        """One colour for each cluster in all the pictures. Those that cover most choose first."""
        sheet = _one_sheet(pictures)
        places = np.flatnonzero(sheet >= 0).astype(np.int32)
        labels, members, areas = np.unique(
            sheet.ravel()[places], return_inverse=True, return_counts=True
        )
        turns = np.empty(len(labels), np.int32)
        turns[np.argsort(-areas, kind="stable")] = np.arange(len(labels))
        owners = np.full(sheet.shape, -1, np.int32)
        owners.ravel()[places] = turns[members]
        order, sizes = group_rows(turns[members], len(labels))
        return cls(labels, choose_colours(owners, places[order], starts_of(sizes), LIKENESS)[turns])

    def of_label(self, label: int) -> str:
        """Grey for a cluster that others hide."""
        place = np.searchsorted(self.labels, label)
        seen = place < len(self.labels) and self.labels[place] == label
        return str(PALETTE[self.colours[place]]) if seen else NOISE_GREY

    def paint(self, pixels: Array) -> Image.Image:
        """The pixels of a canvas as an image of one byte a pixel. Other labels are grey."""
        filled = pixels["count"] > 0
        labels, counts = pixels["label"][filled], pixels["count"][filled]
        places = np.searchsorted(self.labels, labels)
        seen = np.append(self.labels, -2)[places] == labels
        hues = np.where(seen, np.append(self.colours, np.uint8(0))[places], len(PALETTE))
        indices = np.zeros(pixels.shape, np.uint8)
        indices[filled] = 1 + SHADES * hues + _shades(counts)
        image = Image.fromarray(indices)
        image.putpalette(_shaded_palette())
        return image


def _one_sheet(pictures: list[Array]) -> Ints:
    """The pictures' cluster labels, one below the other, and -1 for no cluster."""
    tops = starts_of([len(each) for each in pictures])
    sheet = np.full((tops[-1], max(each.shape[1] for each in pictures)), -1)
    for top, each in zip(tops, pictures, strict=False):
        height, width = each.shape
        np.copyto(sheet[top : top + height, :width], each["label"], where=each["count"] > 0)
    return sheet


def _shades(counts: Array) -> Array:
    """Logarithmic, up to a count that few pixels pass. Lone points keep nearly the full colour."""
    densest = float(np.quantile(counts[:: len(counts) // 50_000 + 1], 0.99)) if len(counts) else 1
    level = 1 + np.log(counts / densest) / np.log(max(densest, 16))
    return np.asarray(np.clip(level * SHADES, 0, SHADES - 1), np.uint8)


def _channels(colours: tuple[str, ...]) -> Floats:
    return np.array([ImageColor.getrgb(colour) for colour in colours]) / 255


def _shaded_palette() -> bytes:
    base = _channels((*PALETTE, NOISE_GREY))[:, None]
    tint = np.linspace(PALEST, -DARKEST, SHADES)[:, None]
    shaded = base * (1 - np.abs(tint)) + np.maximum(tint, 0)
    return b"\xff\xff\xff" + bytes(np.round(255 * shaded).astype(np.uint8))


def _likeness() -> Floats:
    """Mostly as all see it, and partly as those see it who confuse red with green."""
    red, green, blue = _channels(PALETTE).T
    lightness = 0.3 * red + 0.6 * green + 0.1 * blue
    opponents = np.column_stack([1.2 * lightness, (red + green) / 2 - blue, red - green])
    squares = (opponents[:, None] - opponents) ** 2 / 0.4**2
    return np.asarray(0.8 * np.exp(-squares.sum(2)) + 0.2 * np.exp(-squares[..., :2].sum(2)))


LIKENESS = _likeness()
