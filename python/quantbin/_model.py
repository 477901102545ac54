"""A trained model with its cuts, which scores raw tables."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._cuda import downloaded
from ._cuts import Cuts, Real, read_bins
from ._errors import DataError, UsageError
from ._frames import is_sparse
from ._matrix import Reference, cuts_of

_DENSE_CELLS = 2**24  # At a time, where sparse rows must be made dense for a trainer.
_MISSING_CATEGORY = "nan"  # As in a CatBoost pool.
# XGBoost refuses infinities, and CatBoost's lowest float is missing.
_FINITE = np.nextafter(np.finfo(np.float32).max, 0)


def _trainer_of(booster: object) -> str:
    packages = [base.__module__.partition(".")[0] for base in type(booster).__mro__]
    for trainer in ("lightgbm", "xgboost", "catboost"):
        if trainer in packages and hasattr(type(booster), "predict"):
            return trainer
    raise UsageError(f"a {type(booster).__name__} is not a model of LightGBM, XGBoost or CatBoost")


def _check_features(booster: Any, trainer: str, cuts: Cuts) -> None:
    """Raises unless the model has the features of the cuts, in their order and with their codes for categories."""
    if trainer == "catboost":
        names = booster.feature_names_ or []
        count, same_codes = len(names), True
    elif trainer == "lightgbm":
        from . import lightgbm

        trees = booster.booster_ if hasattr(type(booster), "booster_") else booster  # Raises if it is not fitted.
        count, names = trees.num_feature(), trees.feature_name()
        same_codes = lightgbm._has_our_categories(trees, cuts)
    else:
        from . import xgboost

        trees = booster.get_booster() if hasattr(booster, "get_booster") else booster
        count, names = trees.num_features(), trees.feature_names or []
        same_codes = count != len(cuts) or xgboost._has_our_categories(trees, cuts)
    if count != len(cuts):
        raise UsageError(f"the model has {count} features, but the cuts have {len(cuts)}")
    ours = list(cuts.names or [])
    if names != ours and sorted(names) == sorted(ours):
        raise UsageError("the model has the features of the cuts in another order; was it trained under them?")
    if not same_codes:
        raise UsageError(
            "the model has other codes for its categories than the cuts; train it through a bridge or on encoded rows"
        )


def _within_range(rows: Any) -> Any:
    """Encoded rows, dense or sparse, with any float32 brought within `_FINITE` in place."""
    values = rows.data if is_sparse(rows) else rows
    if values.dtype == np.float32:
        np.clip(values, -_FINITE, _FINITE, out=values)
    return rows


def _hashed_values(categories: Iterable[Any]) -> Any:
    """Each as CatBoost takes it, which is never as a float, and last a missing one."""
    values = [value if isinstance(value, str) else int(value) if value % 1 == 0 else str(value) for value in categories]
    return np.array([*values, _MISSING_CATEGORY], object)


def _raw_categories(batch: _core.Batch, at: int) -> Any:
    """One column's own text or integers, which CatBoost hashes."""
    options = _core.Options()
    options.categorical = [0]
    column = _core.quantize([_core.Batch.join([(batch, at)])], options, None, False, batch.device, 0, None)
    return _hashed_values(column.cuts.values(0))[read_bins(column)[:, 0]]


def _for_catboost(rows: NDArray[Any], batch: _core.Batch, cuts: Cuts, booster: Any) -> Any:
    """Encoded rows with the categories that the model hashes: their codes, if a pool has named the feature so."""
    if not (hashed := booster.get_cat_feature_indices()):
        return rows
    result, names = rows.astype(object), booster.feature_names_
    for at in hashed:
        by_code = names[at].startswith(f"{cuts._column_name(at)}_code")
        if by_code or batch.is_sparse:
            codes = np.asarray(cuts._core.category_codes(at))
            bins = np.searchsorted(codes, rows[:, at])  # NaN comes after them all.
            result[:, at] = _hashed_values(codes if by_code else cuts._core.values(at))[bins]
        else:
            result[:, at] = _raw_categories(batch, at)
    return result


def _joined(parts: list[Any]) -> Any:
    """The scores of consecutive rows. LightGBM's contributions for sparse rows are a sparse matrix for each class."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], list):
        return [_joined(list(of_class)) for of_class in zip(*parts, strict=True)]
    if is_sparse(parts[0]):
        import scipy.sparse

        return scipy.sparse.vstack(parts)
    return np.concatenate(parts)


class Model:
    """A LightGBM, XGBoost or CatBoost model with the cuts that it was trained under. It pickles with both.

    It scores any table that `quantize` takes, as the booster scores that table's bins. Named columns are matched by
    name, and others may be there too.

    Args:
        booster: The trainer's own booster, or a scikit-learn estimator that was fitted on encoded rows.
        cuts: Cuts, a quantized matrix, the result of `quantbin.xgboost.matrix`, or the path of a stored file.

    >>> import lightgbm, quantbin as qb
    >>> train = qb.quantize([["low"], ["high"]] * 200, label=[0, 10] * 200)
    >>> booster = lightgbm.train({"verbose": -1}, qb.lightgbm.dataset(train))
    >>> qb.Model(booster, train.cuts).predict([["high"], ["low"]]).round().tolist()
    [10.0, 0.0]
    """

    def __init__(self, booster: Any, cuts: Reference) -> None:
        trainer = _trainer_of(booster)
        self.booster = booster
        self.cuts: Cuts = cuts_of(cuts)
        _check_features(booster, trainer, self.cuts)

    def predict(self, data: Any, **arguments: Any) -> Any:
        """What the booster's `predict` gives with these arguments. XGBoost's also takes `base_margin`."""
        return self._score(self.booster.predict, data, arguments)

    def predict_proba(self, data: Any, **arguments: Any) -> Any:
        """The same for a booster that has `predict_proba`: a scikit-learn classifier, or CatBoost's."""
        return self._score(self.booster.predict_proba, data, arguments)

    def _score(self, predict: Callable[..., Any], data: Any, arguments: dict[str, Any]) -> Any:
        trainer = _trainer_of(self.booster)
        margins = arguments.pop("base_margin", None) if trainer == "xgboost" else None
        margins = None if margins is None else np.asarray(downloaded(margins))
        parts, done = [], 0
        for rows in self._encoded(data, trainer):
            count = rows.shape[0]
            own = {} if margins is None else {"base_margin": margins[done : done + count]}
            if trainer == "xgboost" and not hasattr(self.booster, "get_booster"):
                import xgboost

                kinds = {"feature_names": self.booster.feature_names, "feature_types": self.booster.feature_types}
                rows, own = xgboost.DMatrix(rows, enable_categorical=True, **kinds, **own), {}
            parts.append(predict(rows, **own, **arguments))
            done += count
        if margins is not None and len(margins) != done:
            raise DataError(f"`base_margin` has {len(margins)} values, but the table has {done} rows")
        return _joined(parts)

    def _encoded(self, data: Any, trainer: str) -> Iterator[Any]:
        """The table as the trainer takes it, in parts."""
        cuts = self.cuts
        real: Real = np.float64 if trainer == "lightgbm" else np.float32
        for batch in cuts._source(data).batches():
            if batch.is_sparse and trainer != "catboost" and cuts._encoder(real).can_stay_sparse:
                yield _within_range(cuts._encode(batch, real))
                continue
            step = max(_DENSE_CELLS // len(cuts) if batch.is_sparse else batch.rows, 1)
            for first in range(0, max(batch.rows, 1), step):
                block = batch.sparse_rows(first, step) if batch.is_sparse else batch
                rows = _within_range(cuts._encode_densely(block, real))
                yield _for_catboost(rows, block, cuts, self.booster) if trainer == "catboost" else rows

    def __repr__(self) -> str:
        return f"<quantbin.Model: {type(self.booster).__name__}, {len(self.cuts)} features>"
