"""The explorer's page: writing it, and opening it in a browser that has no GPU."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.commands import call, write_job
from benchmarks.harness import Bench, Rows, figure

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def has_browser() -> bool:
    return bool(shutil.which("chromium") and find_spec("playwright"))


@contextmanager
def browser() -> Iterator[Any]:
    """Headless and offline."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )
        yield chromium.new_context(offline=True, viewport={"width": 1200, "height": 700})
        chromium.close()


def _open(context: Any, path: Path) -> None:
    """Until the points are on the screen."""
    with context.new_page() as page:
        page.goto(path.as_uri())
        page.wait_for_selector("#status", state="hidden")
        page.screenshot()


def explorer(bench: Bench) -> Rows:
    if not has_browser():
        return
    page = bench.scratch / "explorer.html"
    with browser() as context:
        for size in (1000, bench.size(1_000_000), bench.size(10_000_000)):
            call("run", write_job(bench.scratch, bench.workload("blobs3", size)), "--quiet")
            written = bench.time(partial(call, "explore", bench.scratch / "result.h5", "-o", page))
            yield {
                "points": f"{size:,}",
                "explore (s)": figure(written[0]),
                "page (MB)": figure(page.stat().st_size / 1e6),
                "opens in (s)": figure(bench.time(partial(_open, context, page))[0]),
            }


SUITES = {"explorer": explorer}
