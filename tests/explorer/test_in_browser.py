"""The explorer's controls, in a real browser with no network, judged by what is on the screen."""

import csv
import io
import shlex
from pathlib import Path

import numpy as np
import pytest
from benchmarks.explorer import browser, has_browser
from jobs import job
from PIL import Image, ImageColor

from mpi_cluster.explore import explore
from mpi_cluster.reporting.colours import NOISE_GREY, PALETTE

pytestmark = pytest.mark.skipif(not has_browser(), reason="needs chromium and playwright")

CELL = '</script><img src=x onerror="document.title=1"><b>bold</b> &amp; <!--'
COLUMN = "<i>note</i></script>"
FILE = "<u onmouseover=alert(1)>a&amp;b.csv"
ORIGIN = np.array([5e6, 7e6])
# The group, the middle and the points of each cluster. The last is a millimetre across.
CLUMPS = [("ann", 0, 0, 9), ("ann", 30, 0, 25), ("bob", 0, 900, 49), ("bob", 1500, 500, 16)]


class Screen:
    def __init__(self, context, path):
        self.page, self.faults = context.new_page(), []
        self.page.on("pageerror", self.faults.append)
        self.page.on("console", lambda it: it.type == "error" and self.faults.append(it.text))
        self.page.on("request", lambda it: it.url == path.as_uri() or self.faults.append(it.url))
        self.page.goto(path.as_uri())
        self.page.wait_for_selector("#status", state="hidden")
        self.stage = self.page.locator("#stage").bounding_box()

    def pixels(self, colour):
        """The places on the page that the picture gives this colour."""
        frame = (
            "() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
        self.page.evaluate(frame)
        bare = "#stage > :not(canvas) { visibility: hidden }"
        shot = self.page.add_style_tag(content=bare), self.page.screenshot(clip=self.stage)
        shot[0].evaluate("node => node.remove()")
        image = np.asarray(Image.open(io.BytesIO(shot[1])).convert("RGB")).astype(int)
        alike = np.abs(image - ImageColor.getrgb(colour)).max(axis=2) <= 3
        return np.argwhere(alike)[:, ::-1] + [self.stage["x"], self.stage["y"]]

    def row(self, cluster):
        return self.page.locator(f"#clusters tbody tr:has(td:first-child:text-is('{cluster}'))")

    def colour_of(self, cluster):
        return self.row(cluster).locator(".swatch").evaluate("it => it.style.backgroundColor")

    def drawn(self, cluster):
        return self.pixels(self.colour_of(cluster))

    def column(self, place):
        return self.page.locator(f"#clusters td:nth-child({place})").all_text_contents()

    def hover(self, place):
        self.page.mouse.move(1, 1)
        self.page.wait_for_selector("#tip", state="hidden")
        self.page.mouse.move(*place)
        self.page.wait_for_selector("#tip")
        cells = (self.page.locator(f"#tip {it}").all_text_contents() for it in ("th", "td"))
        return dict(zip(*cells, strict=True))

    def drag(self, across, down):
        self.page.mouse.move(385, 300)
        self.page.mouse.down()
        self.page.mouse.move(400, 300)  # which starts the gesture
        self.page.mouse.move(400 + across, 300 + down, steps=2)
        self.page.mouse.up()


@pytest.fixture(scope="module")
def context():
    with browser() as context:
        yield context


@pytest.fixture
def opened(context, folder):
    """Opens a page, which must then make no request and meet no error."""
    screens = []
    yield lambda name: screens.append(Screen(context, folder / name)) or screens[-1]
    for screen in screens:
        screen.page.close()
        assert screen.faults == []


def write_table():
    rows = [["x", "y", "who", "speed", COLUMN], [*ORIGIN + 700, "ann", "", "alone"]]
    for number, (who, *middle, count) in enumerate(CLUMPS):
        side = round(count**0.5)
        grid = np.indices((side, side)).reshape(2, -1).T / (side - 1) / (1000 if number == 3 else 1)
        rows += [[*(ORIGIN + middle + at).round(6), who, number / 2, CELL] for at in grid]
    with Path(FILE).open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return rows


# One test, so that one browser starts however the tests are dealt out.
def test_every_control(opened):
    rows = write_table()
    options = "--columns x y --group who --eps 2 50 0.0005 --min-samples 3"
    job(f"{shlex.quote(FILE)} {options} -o flat.h5")
    explore(Path("flat.h5"), Path("flat.html"))
    screen = opened("flat.html")
    for check in (
        users_text_stays_text,
        the_picture_pans_and_zooms,
        the_table_sorts,
        a_point_finds_its_row,
        noise_hides,
        a_column_colours,
        groups_step,
        levels_slide,
    ):
        check(screen)
        screen.page.click("#home")
    a_row_goes_to_its_cluster_in_full_precision(screen, rows)
    three_columns_turn(opened)
    a_long_table_has_pages(opened)


def users_text_stays_text(screen):
    told = screen.hover(screen.drawn(2).mean(axis=0))
    assert (told["cluster"], told["who"], told["speed"], told[COLUMN]) == ("2", "bob", "1", CELL)
    assert screen.page.title() == f"4 clusters · {FILE}"
    assert FILE in screen.page.text_content("#origin")
    screen.page.select_option("#colour", label=COLUMN)
    assert screen.page.locator("#legend div").all_text_contents() == [COLUMN, CELL, "alone"]
    assert screen.page.locator("img, u, b:text-is('bold'), i:text-is('note')").count() == 0
    screen.page.select_option("#colour", label="cluster")


def the_picture_pans_and_zooms(screen):
    left, right = (screen.drawn(cluster).mean(axis=0) for cluster in (2, 3))
    np.testing.assert_allclose((right - left) / (right - left)[0], [1, 400 / 1500], atol=0.01)
    screen.drag(40, 30)
    np.testing.assert_allclose(screen.drawn(2).mean(axis=0) - left, [40, 30], atol=2)
    ruler = screen.page.locator("#ruler")
    assert ruler.bounding_box()["width"] / float(ruler.text_content()) == pytest.approx(
        (right - left)[0] / 1500, rel=0.02
    )
    screen.page.mouse.wheel(0, 60)
    screen.page.wait_for_timeout(100)
    assert screen.drawn(3)[:, 0].mean() - screen.drawn(2)[:, 0].mean() < 0.9 * (right - left)[0]


def the_table_sorts(screen):
    assert screen.column(2) == ["49", "25", "16", "9"]
    screen.page.click("th:text-is('points')")
    assert screen.column(1) == ["0", "3", "1", "2"]
    screen.page.dblclick("th:text-is('group')")
    assert screen.column(3) == ["bob", "bob", "ann", "ann"]


def a_point_finds_its_row(screen):
    screen.page.mouse.click(*screen.drawn(3).mean(axis=0))
    chosen = screen.page.wait_for_selector("tr[aria-selected=true] td")
    assert chosen.text_content() == "3" and not len(screen.drawn(2))  # the others fade


def noise_hides(screen):
    assert screen.hover(screen.pixels(NOISE_GREY).mean(axis=0))["cluster"] == "noise"
    screen.page.check("#hide-noise")
    assert not len(screen.pixels(NOISE_GREY)) and len(screen.drawn(2))
    screen.page.uncheck("#hide-noise")


def a_column_colours(screen):
    slowest, fastest = (screen.drawn(cluster).mean(axis=0) for cluster in (0, 3))
    screen.page.select_option("#colour", label="speed")
    np.testing.assert_allclose(screen.pixels("#440154").mean(axis=0), slowest, atol=2)
    np.testing.assert_allclose(screen.pixels("#e8d80f").mean(axis=0), fastest, atol=2)
    screen.page.select_option("#colour", label="who")
    assert screen.hover(screen.pixels(PALETTE[0])[0])["who"] == "bob"  # the commoner
    screen.page.select_option("#colour", label="cluster")


def groups_step(screen):
    anns, bobs = screen.colour_of(1), screen.colour_of(2)
    for name, clusters, seen, unseen in [("ann", "01", anns, bobs), ("bob", "23", bobs, anns)]:
        screen.page.click("#next-group")
        assert screen.page.text_content("#group-name") == f"who: {name}"
        assert sorted(screen.column(1)) == list(clusters)
        assert len(screen.pixels(seen)) and not len(screen.pixels(unseen))
    screen.page.dblclick("#previous-group")
    assert len(screen.column(1)) == 4


def levels_slide(screen):
    for place, name, sizes in [(2, "50", [16, 34, 49]), (0, "0.0005", [16]), (1, "2", None)]:
        screen.page.fill("#level", str(place))
        assert screen.page.text_content("#level-name") == f"eps {name}"
        assert sorted(map(int, screen.column(2))) == (sizes or [9, 16, 25, 49])
        if place == 2:
            assert np.ptp(screen.drawn(0)[:, 0]) > 15  # both of ann's


def a_row_goes_to_its_cluster_in_full_precision(screen, rows):
    from scipy.cluster.hierarchy import fclusterdata

    screen.row(3).click()
    pixels = screen.drawn(3)
    dots = fclusterdata(pixels, 3, "distance")
    middles = np.array([pixels[dots == dot].mean(axis=0) for dot in np.unique(dots)])
    steps = (middles - middles.min(axis=0)) / np.ptp(middles, axis=0) * 3
    assert len(middles) == 16 and np.ptp(middles, axis=0).min() > 300
    np.testing.assert_allclose(steps, steps.round(), atol=0.02)  # still an even grid
    told = screen.hover(middles[np.argmax(middles @ [1, -1])])
    assert [int(told["row"]), float(told["x"]), float(told["y"])] == [99, *rows[100][:2]]


def three_columns_turn(opened):
    rng = np.random.default_rng(0)
    np.save(
        "wide.npy",
        np.repeat(np.eye(4, 20) * [[9], [7], [5], [3]], 50, axis=0)
        + rng.normal(0, 0.05, (200, 20)),
    )
    job("wide.npy --eps 1 -o wide.h5")
    explore(Path("wide.h5"), Path("wide.html"))
    screen = opened("wide.html")
    assert "principal components of the 20 columns" in screen.page.text_content("#notes")
    before = np.array([screen.drawn(cluster).mean(axis=0) for cluster in range(4)])
    screen.drag(40, -120)
    after = np.array([screen.drawn(cluster).mean(axis=0) for cluster in range(4)])
    assert np.ptp(after - before, axis=0).max() > 30  # which no pan would do
    assert [screen.hover(place)["cluster"] for place in after] == list("0123")
    screen.page.keyboard.down("Shift")
    screen.drag(20, 10)
    np.testing.assert_allclose(screen.drawn(0).mean(axis=0) - after[0], [20, 10], atol=2)


def a_long_table_has_pages(opened, count=450):
    lines = [f"{n},{n % 2},{n // 2 % 15},{n // 30}" for n in range(0, 2 * count, 2) for _ in "ab"]
    Path("long.csv").write_text("\n".join(["x,y,across,up", *lines]))
    job("long.csv --columns x y --eps 1 --min-samples 2 -o long.h5")
    explore(Path("long.h5"), Path("long.html"), ["across", "up"])
    screen = opened("long.html")
    assert screen.page.locator("#compass span").all_text_contents() == ["across", "up"]
    screen.page.click("#next-page")
    assert screen.column(1)[0] == "200"
    dots = np.concatenate([screen.pixels(colour) for colour in PALETTE[:4]])
    place = dots[dots[:, 1].argmin()]
    cluster = screen.hover(place)["cluster"]
    screen.page.mouse.click(*place)
    row = screen.page.wait_for_selector("tr[aria-selected=true] td")
    assert row.text_content() == cluster and int(cluster) >= 400
    assert 0 < row.bounding_box()["y"] < 700
