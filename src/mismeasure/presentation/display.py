"""The printout's sections as HTML, for notebooks and the report."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from mismeasure.presentation import markup
from mismeasure.presentation.markup import Markup, tag
from mismeasure.presentation.printout import Section, estimate_cells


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
    """The last section, which holds the priors, starts folded."""
    first, *others, priors = sections
    folded = tag("details", tag("summary", priors.heading), *_contents(priors))
    return markup.fragment(tag("h3", first.heading), *_contents(first), *account(others), folded)


def ratio_table(tables: Sequence[pd.DataFrame]) -> Markup:
    """From tables of `Fit.ratio` or `Fit.difference`, showing each median."""
    rows = [[str(name), *estimate_cells(row, "q50")[::2]] for table in tables for name, row in table.iterrows()]
    return markup.table([["", str(tables[0].index.name), "95% interval"], *rows])
