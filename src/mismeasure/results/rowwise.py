"""The rows of one table on their own."""

from mismeasure.inference import bind_equation, bind_unlinked, draw_rows, groups_of, predictor

__all__ = ["bind_equation", "bind_unlinked", "draw_rows", "groups_of", "predictor"]
