"""The graph files of R-INLA, in text or binary."""

import codecs
import re

import numpy as np
import pandas as pd

from mismeasure.exceptions import DataError

BINARY_MARK = np.array(-1, "<i4").tobytes()
COMMENT = re.compile(rb"#[^\r\n]*")
WHOLE_NUMBERS = re.compile(rb"\s*\d[\d\s]*")
FORMAT = (
    "An R-INLA graph gives the number of nodes, and then for each node its number, its count of neighbours and those "
    "neighbours. A list of edges needs a header, such as from,to."
)


def inla_numbers(content: bytes) -> list[int] | None:
    """The whole numbers that make up such a file, or None if this is another kind of file."""
    if content.startswith(BINARY_MARK):
        return np.frombuffer(content, "<i4")[1:].tolist()
    text = COMMENT.sub(b"", content.removeprefix(codecs.BOM_UTF8))
    return list(map(int, text.split())) if WHOLE_NUMBERS.fullmatch(text) else None


def inla_edges(numbers: list[int]) -> pd.DataFrame:
    """Line breaks mean nothing in the format. An island is given as its own neighbour."""
    size, at, nodes, edges = numbers[0], 1, [], []
    while at + 1 < len(numbers) and numbers[at + 1] >= 0:
        node, end = numbers[at], at + 2 + numbers[at + 1]
        nodes.append(node)
        edges += [(node, other) for other in numbers[at + 2 : end] or [node]]
        at = end
    if at != len(numbers) or len(nodes) != size or not size:
        raise DataError(f"its numbers do not make up the {size:,} nodes that the first one announces. {FORMAT}")
    first = int(0 not in nodes)
    if sorted(nodes) != list(range(first, first + size)):
        raise DataError(f"it does not list each of the nodes {first} to {first + size - 1} once. {FORMAT}")
    for node, other in edges:
        if not first <= other < first + size:
            raise DataError(f"node {node} has the neighbour {other}, but the nodes are {first} to {first + size - 1}.")
    return pd.DataFrame(edges, columns=["from", "to"]) + (1 - first)
