"""A quantized matrix as the encoded rows that a trainer's public calls take."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from . import _core
from ._cuts import Real
from ._errors import UsageError
from ._matrix import QuantizedMatrix


def check_matrix(matrix: object) -> None:
    if not isinstance(matrix, QuantizedMatrix):
        raise UsageError(f"matrix is a {type(matrix).__name__}; give the result of quantbin.quantize or quantbin.open")


class Blocks:
    """Arrays or SciPy matrices whose cells are the lowest or highest value of their bins. It can be iterated again."""

    def __init__(self, matrix: QuantizedMatrix, real: Real, cells: int, *, highest: bool = False) -> None:
        """A block has at most so many cells, unless it is one row, and comes from one page."""
        self._core = (_core.FloatBlocks if real is np.float32 else _core.DoubleBlocks)(matrix._core, highest)
        self._features, self._cells = len(matrix.cuts), cells
        self.page_rows = [rows for rows, _ in self._core.shapes()]

    def __iter__(self) -> Iterator[Any]:
        for page, (rows, width) in enumerate(self._core.shapes()):
            step = max(self._cells // max(width, 1), 1)
            for first in range(0, rows, step):
                count = min(step, rows - first)
                block = self._core.read(page, first, count)
                if isinstance(block, tuple):
                    import scipy.sparse

                    yield scipy.sparse.csr_matrix(block, shape=(count, self._features))
                else:
                    yield block.reshape(count, self._features)
