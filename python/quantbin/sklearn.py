"""A scikit-learn transformer."""

from typing import Any, Literal, Self

import joblib
import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ._cuts import Feature, bin_type
from ._errors import DataError, UsageError
from ._frames import _is, is_data_frame
from ._settings import whole_number
from ._sketch import Sketch

__all__ = ["QuantileBinner"]


def _edges(feature: Feature) -> NDArray[np.float64]:
    if feature.kind == "categorical":
        return np.empty(0)
    if feature.bins == 1:
        return np.array([-np.inf, np.inf])
    edges = np.concatenate([[feature.minimum], feature.values, [feature.maximum]], dtype=np.float64)
    if edges[-1] == edges[-2]:  # The maximum is alone in its bin.
        edges[-1] = np.nextafter(edges[-1], np.inf)
    if edges[-2] == np.inf:
        edges[-2] = np.finfo(np.float64).max
    if (edges[1:] <= edges[:-1]).any():  # Integers that doubles cannot tell apart.
        for at in range(1, len(edges)):
            edges[at] = max(edges[at], np.nextafter(edges[at - 1], np.inf))
    return edges


def _values(feature: Feature) -> NDArray[Any]:
    """A value in each bin, and last a missing one, which bin -1 picks."""
    if isinstance(feature.values, list):
        return np.array([*feature.values, *[None] * (feature.bins + 1 - len(feature.values))], object)
    return np.append(feature.representatives, np.nan)


def _by_position(frame: Any) -> Any:
    """The columns of a pandas, Polars or PyArrow frame without their names, since scikit-learn goes by position."""
    if not _is(frame, "pandas", "DataFrame"):
        return dict(enumerate(frame.get_columns() if _is(frame, "polars", "DataFrame") else frame.columns))
    frame = frame.copy(deep=False)
    frame.columns = range(frame.shape[1])
    # It also reads pandas' categories of numbers as numbers.
    coded = [at for at, own in enumerate(frame.dtypes) if own.name == "category" and own.categories.dtype.kind in "iuf"]
    return frame.astype(dict.fromkeys(coded, np.float64)) if coded else frame


class QuantileBinner(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Bins features at quantiles of all their rows. A missing cell or unseen category goes to bin -1.

    A frame's columns keep their types, and one of text gets a bin for each category. Absent sparse cells are zeros.

    Args:
        n_bins: The most bins in a numeric feature, or that for each feature. One with fewer distinct values gets a bin
            for each.
        encode: "ordinal" gives each cell's bin. "onehot" gives a sparse column for each bin, and "onehot-dense" a
            dense one. Bin -1 has none.
        dtype: That of the result. By default bins are the narrowest signed integers, and one-hot columns are float64,
            or float32 for an array of those.
        n_jobs: Threads. None and -1 mean all cores, -2 all but one, and so on.

    Attributes:
        cuts_: The fitted `quantbin.Cuts`.
        n_bins_: Each feature's number of bins.
        bin_edges_: Each feature's minimum, cuts and maximum, as doubles. One that would equal its neighbour is moved by
            the least step, so they rise strictly. A single bin has infinite edges, and categories have none.

    >>> QuantileBinner(n_bins=2).fit_transform([[1.0], [2.0], [3.0], [4.0]]).ravel().tolist()
    [0, 0, 1, 1]
    """

    def __init__(
        self,
        n_bins: Any = 10,
        *,
        encode: Literal["ordinal", "onehot", "onehot-dense"] = "ordinal",
        dtype: DTypeLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_bins = n_bins
        self.encode = encode
        self.dtype = dtype
        self.n_jobs = n_jobs

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.2.0 pickled fewer attributes."""
        super().__setstate__({"encode": "ordinal", "dtype": None} | state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _threads(self) -> int | None:
        if self.n_jobs is None or self.n_jobs == -1:
            return None
        n_jobs = whole_number("n_jobs, the number of threads,", self.n_jobs, -4096, 4096)
        return n_jobs if n_jobs >= 0 else max(int(joblib.cpu_count()) + 1 + n_jobs, 1)

    def _check_output(self) -> None:
        if self.encode not in ("ordinal", "onehot", "onehot-dense"):
            raise UsageError(f"encode is {self.encode!r}; it must be 'ordinal', 'onehot' or 'onehot-dense'")
        kinds, wanted = ("if", "signed, for bin -1") if self.encode == "ordinal" else ("biuf", "a type of numbers")
        if self.dtype is not None and np.dtype(self.dtype).kind not in kinds:
            raise UsageError(f"dtype is {np.dtype(self.dtype)}; it must be {wanted}")

    def _table(self, X: Any, first: bool = False) -> Any:
        """A frame stays one, since scikit-learn would copy it into an array of one type."""
        if not first and not self.cuts_._core.absent_is_zero:  # Release 0.2.0 fitted it, to such an array.
            return validate_data(self, X, ensure_all_finite=False, reset=False)
        if is_data_frame(X):
            if 0 in X.shape:
                raise DataError(f"X has the shape {X.shape}, and needs at least one row and one column")
            return _by_position(validate_data(self, X, skip_check_array=True, reset=first))
        return validate_data(self, X, accept_sparse="csr", ensure_all_finite=False, reset=first)

    def _checked_bins(self) -> int | list[int]:
        if np.ndim(self.n_bins) == 0:
            return whole_number("n_bins", self.n_bins, 2, 65_536)
        if len(self.n_bins) != self.n_features_in_:
            raise UsageError(f"n_bins has {len(self.n_bins)} numbers, but X has {self.n_features_in_} features")
        return [whole_number(f"n_bins[{at}]", own, 2, 65_536) for at, own in enumerate(self.n_bins)]

    def _new_sketch(self, n_bins: int | list[int]) -> Sketch:
        if isinstance(n_bins, int):
            # A sketch keeps half of its `max_error` for merges, and this one has none. So its error is the default's,
            # which is 1/8 bin and no more than at 256 bins.
            return Sketch(max(n_bins, 256), max_error=0.25, absent="zero", threads=self._threads())
        columns: dict[str | int, Any] = {at: {"max_bin": own} for at, own in enumerate(n_bins)}
        return Sketch(columns=columns, absent="zero", threads=self._threads())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Finds the cuts. A weight counts like that many copies of its row."""
        self.__dict__.pop("_sketch", None)
        return self.partial_fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Adds rows to those that have been fitted, within the same certified error."""
        first = not hasattr(self, "_sketch")
        self._check_output()
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
            if first and not sample_weight.any():
                raise DataError("every sample weight is zero")
        rows = self._table(X, first)
        n_bins = self._checked_bins()
        listed = n_bins if isinstance(n_bins, list) else None
        if not first and listed != getattr(self, "_listed_bins", None):
            raise UsageError("n_bins has changed since the first rows; call fit to start again")
        sketch: Sketch = self._new_sketch(n_bins) if first else self._sketch
        self.cuts_ = sketch.push(rows, weight=sample_weight).cuts(n_bins if isinstance(n_bins, int) else None)
        self._sketch: Sketch = sketch
        self._listed_bins = listed
        self.n_bins_ = np.diff(self.cuts_._core.offsets).astype(int)
        self.bin_edges_ = np.fromiter(map(_edges, self.cuts_), object)
        return self

    def transform(self, X: Any) -> Any:
        """Each cell's bin, as `encode` and `dtype` say."""
        check_is_fitted(self, "cuts_")
        self._check_output()
        rows = self._table(X)
        bins = self.cuts_.transform(rows, threads=self._threads())
        if self.encode != "ordinal":
            default = np.float32 if getattr(rows, "dtype", None) == np.float32 else np.float64
            return self._one_hot(bins, default if self.dtype is None else self.dtype)
        if self.dtype is not None and not np.can_cast(bin_type(self.cuts_._core), self.dtype):
            raise UsageError(f"dtype is {np.dtype(self.dtype)}, which is too narrow for {self.n_bins_.max()} bins")
        return bins if self.dtype is None else bins.astype(self.dtype, copy=False)

    def _one_hot(self, bins: NDArray[Any], dtype: DTypeLike) -> Any:
        offsets = self.cuts_._core.offsets
        # Most of scikit-learn's estimators take only 32-bit indices.
        index = np.int32 if max(bins.size, int(offsets[-1])) < 2**31 else np.int64
        present = bins >= 0
        columns = (bins + offsets[:-1].astype(index))[present]
        starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))]).astype(index)
        wants_array = get_config().get("sparse_interface") == "sparray"
        ones = (scipy.sparse.csr_array if wants_array else scipy.sparse.csr_matrix)(
            (np.ones(len(columns), dtype), columns, starts), shape=(len(bins), int(offsets[-1]))
        )
        return ones if self.encode == "onehot" else ones.toarray()

    def _from_one_hot(self, X: Any) -> NDArray[np.intp]:
        ones, offsets = scipy.sparse.coo_array(check_array(X, accept_sparse=True)), self.cuts_._core.offsets
        if ones.shape[1] != offsets[-1]:
            raise UsageError(f"X has {ones.shape[1]} columns, but the fitted features have {offsets[-1]} bins")
        rows, columns = ones.nonzero()
        features = np.searchsorted(offsets, columns, side="right") - 1
        bins = np.full((ones.shape[0], len(self.cuts_)), -1)
        bins[rows, features] = columns - offsets[features]
        if np.count_nonzero(bins >= 0) != len(rows):
            raise UsageError("X is not one-hot: a row is in several bins of one feature")
        return bins

    def inverse_transform(self, X: Any) -> NDArray[Any]:
        """For each bin, a value that falls in it again; NaN for -1. Times are nanoseconds, and text is objects."""
        check_is_fitted(self, "cuts_")
        bins = check_array(X) if self.encode == "ordinal" else self._from_one_hot(X)
        if bins.shape[1] != len(self.cuts_) or ((bins < -1) | (bins >= self.n_bins_) | (bins % 1 != 0)).any():
            raise UsageError(f"X must hold bins of the {len(self.cuts_)} fitted features")
        return np.column_stack([_values(own)[bins[:, at].astype(int)] for at, own in enumerate(self.cuts_)])

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The features' names. One-hot columns add their bin as `KBinsDiscretizer` does, as in "age_2.0"."""
        names = super().get_feature_names_out(input_features)
        if self.encode == "ordinal":
            return names
        return np.array(
            [f"{name}_{at}.0" for name, bins in zip(names, self.n_bins_, strict=True) for at in range(bins)], object
        )
