"""Type names for arrays."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Numeric: TypeAlias = float | Array  # a number, or an array that broadcasts against its neighbours
