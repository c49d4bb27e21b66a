"""The printout's sections as HTML, for notebooks and the report."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from mismeasure.presentation import markup
from mismeasure.presentation.effects import rounded
from mismeasure.presentation.markup import Markup, tag
from mismeasure.presentation.sections import Section
from mismeasure.results.intervals import USUAL


def account(sections: Iterable[Section]) -> Iterator[Markup]:
    for section in sections:
        if section.heading and (section.rows or section.sentences):
            yield tag("h3", section.heading)
        yield from _contents(section)


def _contents(section: Section) -> Iterator[Markup]:
    if section.rows:
        yield markup.table(section.rows, section.words)
    yield from (tag("p", sentence) for sentence in section.sentences)


def notebook(sections: Sequence[Section]) -> str:
    """The details start folded."""
    first, *others = sections
    details = [*account(one for one in others if one.is_detail)]
    folded = [tag("details", tag("summary", "The full account"), *details)] * bool(details)
    brief = account(one for one in others if not one.is_detail)
    return markup.fragment(tag("h3", first.heading), *_contents(first), *brief, *folded)


def summary_table(
    table: pd.DataFrame, heading: str, labels: Iterable[str], scale: float = 1.0, is_ratio: bool = False
) -> Markup:
    """Each row's median and interval, times `scale`."""
    figures = scale * table[["q2.5", "q50", "q97.5"]].to_numpy()
    rows = [[label, *rounded(low, middle, high, is_ratio)] for label, (low, middle, high) in zip(labels, figures)]
    return markup.table([["", heading, USUAL.title], *rows])
