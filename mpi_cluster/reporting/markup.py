"""HTML in which every plain string is text, whatever it holds."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

LONGEST_NAME = 36  # characters, which fit along the shortest axis


class Html(str):
    """Markup. Anything else is escaped on its way into a page."""


def fragment(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(part) for part in parts))


def tag(name: str, *children: str, **attributes: str) -> Html:
    """An element. A trailing underscore leaves an attribute's name, as in `class_`."""
    pairs = "".join(f' {key.rstrip("_")}="{html.escape(v)}"' for key, v in attributes.items())
    return Html(f"<{name}{pairs}>{fragment(children)}</{name}>")


def document(title: str, signature: str, policy: str, style: str, body: Html) -> bytes:
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta name="generator" content="{signature}">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}\n<style>{style}</style></head>\n"
        f"{tag('body', body)}</html>\n"
    ).encode(errors="replace")


def section(title: str, *children: str) -> Html:
    return tag("section", tag("h2", title), *children)


def figure(drawing: Html, title: str, caption: str) -> Html:
    return tag("figure", drawing, tag("figcaption", tag("b", title), " ", caption))


def side_by_side(*children: str) -> Html:
    return tag("div", *children, class_="pair")


def swatch(colour: str) -> Html:
    return tag("span", class_="swatch", style=f"background:{colour}")


def tiles(figures: Iterable[tuple[str, str]]) -> Html:
    """Large figures, each over its name."""
    cells = (tag("div", tag("b", value), tag("span", name)) for value, name in figures)
    return tag("div", *cells, class_="tiles")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], kind: str) -> Html:
    """`kind` is "figures", aligned right, or "words"."""
    head = [tag("tr", *(tag("th", text) for text in heads))] if heads else []
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", *head, *body, class_=kind), class_="scroll")


def shortened(text: str, most: int) -> str:
    """Printable text of at most `most` characters. The middle is what goes."""
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    return "".join(each if each.isprintable() or each == "\n" else "\ufffd" for each in text)


def short_name(name: str, most: int = LONGEST_NAME) -> str:
    """Of a column or a group, on one line."""
    return shortened(name.replace("\n", " "), most)


def readable(value: Any) -> str:
    """A parameter's value, or a list of them."""
    if isinstance(value, list):
        return ", ".join(map(readable, value[:8])) + (", …" if len(value) > 8 else "")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.6g}" if isinstance(value, float) else shortened(str(value), 200)


def percent(part: float, whole: float) -> str:
    """A share that rounds neither to nothing nor to all."""
    share = part / whole if whole else 0
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"
