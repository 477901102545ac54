"""A scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ._errors import DataError, UsageError
from ._settings import whole_number
from ._sketch import Sketch

__all__ = ["QuantileBinner"]


class QuantileBinner(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Bins numeric features at quantiles of all their rows. A NaN goes to bin -1.

    Args:
        n_bins: The most bins in a feature. One with fewer distinct values gets a bin for each.
        n_jobs: Threads. None and -1 mean all cores.

    Attributes:
        cuts_: The fitted `quantbin.Cuts`.
        n_bins_: Each feature's number of bins.
        bin_edges_: Each feature's minimum, cuts and maximum.

    >>> QuantileBinner(n_bins=2).fit_transform([[1.0], [2.0], [3.0], [4.0]]).ravel().tolist()
    [0, 0, 1, 1]
    """

    def __init__(self, n_bins: int = 10, *, n_jobs: int | None = None) -> None:
        self.n_bins = n_bins
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _threads(self) -> int | None:
        return None if self.n_jobs == -1 else self.n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Finds the cuts. A weight counts like that many copies of its row."""
        self.__dict__.pop("_sketch", None)
        return self.partial_fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Adds rows to those that have been fitted, within the same certified error."""
        first = not hasattr(self, "_sketch")
        rows = validate_data(self, X, ensure_all_finite=False, reset=first)
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
            if first and not sample_weight.any():
                raise DataError("every sample weight is zero")
        n_bins = whole_number("n_bins", self.n_bins, 2, 65_536)
        # A sketch keeps half of its `max_error` for merges, and this one has none. So its error is the default's, which
        # is 1/8 bin and no more than at 256 bins.
        sketch: Sketch = Sketch(max(n_bins, 256), max_error=0.25, threads=self._threads()) if first else self._sketch
        self.cuts_ = sketch.push(rows, weight=sample_weight).cuts(n_bins)
        self._sketch: Sketch = sketch
        self.n_bins_ = np.array([feature.bins for feature in self.cuts_])
        self.bin_edges_ = np.empty(len(self.cuts_), object)
        for at, feature in enumerate(self.cuts_):
            self.bin_edges_[at] = np.array([feature.minimum, *feature.values, feature.maximum], np.float64)
        return self

    def transform(self, X: Any) -> NDArray[np.signedinteger[Any]]:
        """Each cell's bin, in the narrowest signed integers."""
        check_is_fitted(self, "cuts_")
        return self.cuts_.transform(
            validate_data(self, X, ensure_all_finite=False, reset=False), threads=self._threads()
        )

    def inverse_transform(self, X: Any) -> NDArray[np.float64]:
        """For each bin, a value that falls in it again; NaN for -1."""
        check_is_fitted(self, "cuts_")
        bins = check_array(X)
        if bins.shape[1] != len(self.cuts_) or ((bins < -1) | (bins >= self.n_bins_) | (bins % 1 != 0)).any():
            raise UsageError(f"X must hold bins of the {len(self.cuts_)} fitted features")
        return np.column_stack(
            [np.append(own.representatives, np.nan)[bins[:, at].astype(int)] for at, own in enumerate(self.cuts_)]
        )
