"""A report, read back as a browser would read it."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
from PIL import Image

from mpi_cluster.reporting import write_report
from mpi_cluster.reporting.colours import PALETTE, SHADES


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(content.decode())
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key.endswith(("href", "src"))]

    def handle_data(self, text):
        self.texts.append(text)

    def picture(self):
        """The main view's pixels, as places in its palette."""
        first = next(link for link in self.links if link.startswith("data:"))
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(first.partition(",")[2]))))

    def colours(self):
        """How many cluster colours the main view shows."""
        hues = (np.unique(self.picture()).astype(int) - 1) // SHADES
        return len(set(hues) & set(range(len(PALETTE))))


def page_of(path):
    write_report(path, path.with_suffix(".html"))
    return Page(path.with_suffix(".html").read_bytes())
