"""The page as one file: its markup, its content, the library and the script."""

import base64
import hashlib
import json
from importlib.resources import files
from pathlib import Path

from mpi_cluster.explorer.content import Content
from mpi_cluster.reporting.markup import Html, document

MOST_ARRAY_BYTES = 22_000_000  # bytes for the arrays. With the library, the page stays under 30 MB
SCRIPTS = ("elements", "dots", "picture", "legend", "table", "controls")  # joined in this order


def page_of(content: Content, library: Path, signature: str) -> bytes:
    own = files(__package__)
    style, body = (own.joinpath(f"explorer.{it}").read_text("utf-8") for it in ("css", "html"))
    sources = (own.joinpath("scripts", f"{name}.js").read_text("utf-8") for name in SCRIPTS)
    script = "\n".join(['"use strict";', *sources])
    scripts = [library.read_text("utf-8").replace("</script", "<\\/script"), script]
    # Only these two scripts can run, and nothing can be fetched.
    digests = (base64.b64encode(hashlib.sha256(it.encode()).digest()).decode() for it in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {allowed}"
    facts = json.dumps(content.facts, allow_nan=False).replace("<", "\\u003c")
    # As bytes, since one wide character would make Python's text of the whole several times larger.
    parts = [f'<script type="application/json" id="facts">{facts}</script>\n'.encode()]
    for kind, packed in content.blobs:
        parts += [f'<script type="text/plain" data-kind="{kind}">'.encode(), packed, b"</script>\n"]
    parts += [f"<script>{text}</script>\n".encode() for text in scripts]
    start, *end = document(content.title, signature, policy, style, Html(body)).rpartition(
        b"</body>"
    )
    return b"".join([start, *parts, *end])
