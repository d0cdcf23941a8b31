"""Colours that tell neighbouring clusters apart, shaded by the number of points."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor

from mpi_cluster.base.arrays import Array, Floats, Ints, starts_of
from mpi_cluster.kernels.base.columns import group_rows
from mpi_cluster.kernels.base.labels import number_keys
from mpi_cluster.kernels.reporting.raster import choose_colours

PALETTE = (
    *("#2563c9", "#f07f0e", "#1a9e57", "#d6304a", "#8a52d1", "#14b4cc"),
    *("#e3b505", "#ea6bbb", "#8c5a2b", "#93c11f", "#1d2a6b", "#0b6b66"),
)
NOISE_GREY = "#a9b0bb"
HUES = (*PALETTE, NOISE_GREY)
SHADES = 6  # of each colour. With the palette, this bounds a picture at 6.3 bits a pixel
PALEST, DARKEST = 0.24, 0.1  # the share of white, and of black


@dataclass(frozen=True)
class Colouring:
    labels: Ints  # of the clusters that can be seen
    colours: Array  # their places in the palette

    @classmethod
    def of(cls, pictures: list[Array]) -> "Colouring":
        """One colour for each cluster in all the pictures. Those that cover most choose first."""
        sheet = _one_sheet(pictures)
        labels, members = number_keys(sheet.ravel())
        places = np.flatnonzero(members >= 0).astype(np.int32)
        by_area = np.argsort(-np.bincount(members[places]), kind="stable")
        turns = np.full(len(labels) + 1, -1, np.int32)  # the last is for no cluster
        turns[by_area] = np.arange(len(labels))
        owners = turns[members]
        order, sizes = group_rows(owners[places], len(labels))
        owners = owners.reshape(sheet.shape)
        colours = choose_colours(owners, places[order], starts_of(sizes), LIKENESS)
        return cls(labels[by_area], colours)

    def of_labels(self, labels: Array | list[int]) -> list[str]:
        """Grey for clusters that others hide."""
        return [HUES[hue] for hue in self._hues(np.asarray(labels, np.int64))]

    def only(self, label: int) -> "Colouring":
        """Of this cluster alone, which has a colour even if others hide it."""
        labels = np.array([label], np.int64)
        return Colouring(labels, self.palette_places(labels))

    def palette_places(self, labels: Ints) -> Array:
        """In the palette, even for clusters that others hide."""
        hues = self._hues(labels)
        return np.where(hues < len(PALETTE), hues, labels % len(PALETTE))

    def paint(self, pictures: list[Array]) -> list[Image.Image]:
        """The pixels of canvases as images of one byte a pixel."""
        filled = [pixels["count"] > 0 for pixels in pictures]
        labels = [pixels["label"][where] for pixels, where in zip(pictures, filled, strict=True)]
        hues = np.split(self._hues(np.concatenate(labels)), np.cumsum([*map(len, labels)]))
        images = []
        for pixels, where, hue in zip(pictures, filled, hues, strict=False):
            indices = np.zeros(pixels.shape, np.uint8)
            indices[where] = 1 + SHADES * hue + _shades(pixels["count"][where])
            images.append(Image.fromarray(indices))
            images[-1].putpalette(_shaded_palette())
        return images

    def _hues(self, labels: Ints) -> Array:
        known = len(self.labels)
        places = number_keys(np.concatenate([self.labels, labels]))[1][known:]
        hues: Array = np.append(self.colours, np.uint8(len(PALETTE)))[np.minimum(places, known)]
        return hues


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
    return np.divide([ImageColor.getrgb(colour) for colour in colours], 255.0)


def _shaded_palette() -> bytes:
    base = _channels(HUES)[:, None]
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
