"""Data files as people save them."""

from mismeasure.study.data.files.reading import read_data, read_graph

__all__ = ["read_data", "read_graph"]
