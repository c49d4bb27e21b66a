"""HTML in which all text is escaped unless it was built here."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Colours are inherited, so that a notebook's dark theme shows through.
STYLE = """
.mismeasure { line-height: 1.45; max-width: 62rem; overflow-wrap: anywhere; }
.mismeasure h3 { font-size: 1.1em; margin: 1.3em 0 0.3em; }
.mismeasure p { margin: 0.3em 0; }
.mismeasure summary { cursor: pointer; font-weight: bold; margin-top: 1em; }
.mismeasure .wide { overflow-x: auto; }
.mismeasure table { border-collapse: collapse; margin: 0.5em 0; font-variant-numeric: tabular-nums; }
.mismeasure th, .mismeasure td { padding: 0.2em 0.7em; border-bottom: 1px solid #8884; vertical-align: top; }
.mismeasure th, .mismeasure td { text-align: right; white-space: nowrap; }
.mismeasure th { white-space: normal; overflow-wrap: normal; vertical-align: bottom; }
.mismeasure .words { text-align: left; white-space: normal; min-width: 9em; }
.mismeasure .ok, .mismeasure .note, .mismeasure .warning { text-align: left; font-weight: bold; }
.mismeasure .ok { color: #00805c; }
.mismeasure .warning { color: #c24e00; }
.mismeasure img { max-width: 100%; height: auto; display: block; margin: 0.8em 0; }
"""
PAGE_STYLE = """
body { font-family: system-ui, sans-serif; color: #1a1a1a; background: white; margin: 2rem auto; padding: 0 1rem; }
body { max-width: 62rem; }
h1 { font-size: 1.4em; }
@media print { img, tr { break-inside: avoid; } h3 { break-after: avoid; } }
"""
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, *contents: object, kind: str | None = None) -> Markup:
    """An element of the class `kind`. Contents that are not `Markup` are escaped."""
    inside = "".join(part if isinstance(part, Markup) else escape(str(part)) for part in contents)
    return Markup(f"<{name}{f' class={kind!r}' if kind else ''}>{inside}</{name}>")


def table(rows: Sequence[Sequence[str]], words: int = 1) -> Markup:
    """The first row is the heading. The first `words` columns hold words, and the rest figures."""
    lines = (
        tag("tr", *(tag("td" if at else "th", cell, kind="words" if k < words else None) for k, cell in enumerate(row)))
        for at, row in enumerate(rows)
        if any(row)
    )
    return tag("div", tag("table", *lines), kind="wide")


def image(figure: "Figure", description: str) -> Markup:
    """The figure, held inside the element."""
    from matplotlib import rc_context

    drawing = io.BytesIO()
    with rc_context({"svg.hashsalt": "mismeasure", "svg.fonttype": "path", "svg.image_inline": True}):
        figure.savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
    return Markup(f'<img alt="{escape(description)}" src="{source}">')


def fragment(*contents: Markup) -> Markup:
    """For a notebook's output."""
    return tag("div", tag("style", Markup(STYLE)), *contents, kind="mismeasure")


def page(title: str, contents: Iterable[Markup]) -> str:
    """A whole document, which runs no script and fetches nothing."""
    settings = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    )
    head = tag("head", settings, tag("title", title), tag("style", Markup(PAGE_STYLE + STYLE)))
    body = tag("body", tag("main", tag("h1", title), *contents, kind="mismeasure"))
    return f'<!DOCTYPE html>\n<html lang="en">{head}{body}</html>\n'
