"""Cuts and bins of Spark data frames. The executors need quantbin and PyArrow."""

import math
import os
import pickle
import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any, Self

import pyarrow
from pyspark import TaskContext
from pyspark.ml import Estimator
from pyspark.ml.feature import Bucketizer
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import Param, Params, TypeConverters, shared
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame, functions, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema

from . import _cluster, _errors
from ._cluster import Result, Task
from ._cuts import Cuts, Feature, bin_type
from ._errors import UsageError
from ._matrix import QuantizedMatrix
from ._names import numbered
from ._settings import thread_count

__all__ = ["QuantileDiscretizer", "make_cuts", "quantize", "transform"]

# The last line of a traceback of ours. A message has no line breaks.
_OUR_ERROR = re.compile(r"^\s*quantbin\.(\w*Error): (.*)$", re.MULTILINE)


def _check_frame(dataframe: Any) -> None:
    if not isinstance(dataframe, DataFrame):
        raise UsageError(f"the table is a {type(dataframe).__name__}; give a Spark data frame")


def _map_batches(
    dataframe: DataFrame, work: Callable[[Iterator[Any]], Iterator[Any]], schema: Any, features: Container[str]
) -> DataFrame:
    """`mapInArrow`, which itself refuses a name with a dot. Those `features` that are MLlib's vectors come as lists."""
    names = dataframe.columns
    plain = dataframe.toDF(*numbered(len(names)))
    for at, own in enumerate(dataframe.schema):
        if isinstance(own.dataType, VectorUDT) and own.name in features:
            plain = plain.withColumn(str(at), vector_to_array(plain[at]))
    return plain.mapInArrow(lambda batches: work(batch.rename_columns(names) for batch in batches), schema)


class _Partitions:
    def __init__(self, dataframe: DataFrame) -> None:
        _check_frame(dataframe)
        self._frame = dataframe

    def run(self, task: Task[Result], merge: Callable[[int, Sequence[Result]], Result] | None = None) -> list[Result]:
        """Between tasks, a result is a row of its number and its pickle."""

        def on_partition(batches: Iterable[Any]) -> Iterator[Any]:
            index = TaskContext.get().partitionId()
            yield pyarrow.record_batch({"index": [index], "result": [pickle.dumps(task(index, batches, {}))]})

        def in_order(rows: Iterable[Any]) -> list[Result]:
            return [pickle.loads(stored) for _, stored in sorted(rows)]

        step = _cluster.FAN_IN
        try:
            results = _map_batches(self._frame, on_partition, "index long, result binary", self._frame.columns)
            if merge and (count := results.rdd.getNumPartitions()) > step:
                results = results.rdd
                for level in _cluster.merge_levels(count):
                    count = math.ceil(count / step)
                    groups = results.groupBy(lambda row: row[0] // step, count, int)
                    results = groups.mapValues(lambda rows, level=level: pickle.dumps(merge(level, in_order(rows))))
            return in_order(results.collect())
        except Exception as error:
            # Spark hands a task's exception to the driver only as text.
            if ours := _OUR_ERROR.search(str(error)):
                raise getattr(_errors, ours[1])(ours[2]) from None
            raise

    def without_rows(self) -> Any:
        return to_arrow_schema(self._frame.schema).empty_table()


def make_cuts(dataframe: DataFrame, max_bin: int = 256, **settings: Any) -> Cuts:
    """Sketches each partition, merges the sketches up a tree, and returns their cuts, within the certified error.

    `settings` are other arguments of `quantbin.quantize`, such as the columns `weight`, `label` and `ignore`.
    """
    return _cluster.make_cuts(_Partitions(dataframe), settings | {"max_bin": max_bin})


def quantize(dataframe: DataFrame, folder: str | os.PathLike[str], **arguments: Any) -> QuantizedMatrix:
    """Writes each partition's bins as a `.qbin` file under one set of cuts, and opens those as one table.

    Args:
        folder: A path that the executors and the driver share. It may hold an earlier result, which is then replaced.
        arguments: Those of `quantbin.quantize`, but for `exact`, `path`, `progress` and the options for files. Roles
            are columns. `threads` and `memory` are for each task, which has one thread by default.
    """
    return _cluster.quantize(_Partitions(dataframe), folder, arguments)


def transform(dataframe: DataFrame, cuts: Cuts, *, threads: int | None = 1) -> DataFrame:
    """A lazy frame in which each feature's column holds its bins, with -1 for missing. Other columns stay as they are.

    A column of lists or vectors, `v`, gives way to the columns `v[0]`, `v[1]` and so on.
    """
    _check_frame(dataframe)
    thread_count(threads)
    present = set(dataframe.columns)
    if cuts.names is None and not present.issuperset(numbered(len(cuts))):
        if len(dataframe.columns) != len(cuts):
            raise UsageError(f"the cuts' {len(cuts)} features have no names; select just their columns, in order")
        names = dataframe.columns
    else:
        names = list(cuts.names or numbered(len(cuts)))
    features_of: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        features_of.setdefault(name if name in present else re.sub(r"\[\d+\]$", "", name), []).append(at)
    if lacking := [name for name in features_of if name not in present]:
        raise _errors.DataError(f"the table lacks the cuts' column {lacking[0]!r}")
    bin_of_spark = from_arrow_type(pyarrow.from_numpy_dtype(bin_type(cuts._core)))
    fields = []
    for own in dataframe.schema:
        fields += [types.StructField(names[at], bin_of_spark) for at in features_of.get(own.name, ())] or [own]
    field_names = [field.name for field in fields]

    def binned(batches: Iterable[Any]) -> Iterator[Any]:
        for batch in filter(len, batches):
            bins = cuts.transform(batch.select(list(features_of)), threads=threads).T.copy()
            columns = []
            for name, cells in zip(batch.schema.names, batch.columns, strict=True):
                columns += [bins[at] for at in features_of.get(name, ())] or [cells]
            yield pyarrow.record_batch(columns, field_names)

    return _map_batches(dataframe, binned, types.StructType(fields), features_of)


def _splits(feature: Feature) -> list[float]:
    """A `Bucketizer` needs two buckets, takes no infinite split between them, and sorts -0.0 below 0.0."""
    inner = {min(float(cut), sys.float_info.max) for cut in feature.values} or {sys.float_info.max}
    return [-math.inf, *(split or -0.0 for split in sorted(inner)), math.inf]


def _param(name: str, meaning: str, converter: Callable[[Any], Any]) -> Any:
    return Param(Params._dummy(), name, meaning, converter)


def _setter(name: str) -> Callable[[Any, Any], "QuantileDiscretizer"]:
    return lambda estimator, value: estimator.setParams(**{name: value})


class QuantileDiscretizer(
    Estimator,
    shared.HasInputCol,
    shared.HasOutputCol,
    shared.HasInputCols,
    shared.HasOutputCols,
    shared.HasWeightCol,
    shared.HasHandleInvalid,
    shared.HasRelativeError,
    DefaultParamsReadable,
    DefaultParamsWritable,
):
    """Takes the parameters of Spark's own, and `weightCol`. `fit` gives a stock `Bucketizer`.

    The rank error is at most 1/2048, or `relativeError` if that is less. A column with no more distinct values than
    buckets gets a bucket for each.
    """

    numBuckets = _param("numBuckets", "the most buckets in a column, 2 to 65,536", TypeConverters.toInt)
    numBucketsArray = _param("numBucketsArray", "the same for each of inputCols", TypeConverters.toListInt)

    setNumBuckets = _setter("numBuckets")
    setNumBucketsArray = _setter("numBucketsArray")
    setInputCol = _setter("inputCol")
    setOutputCol = _setter("outputCol")
    setInputCols = _setter("inputCols")
    setOutputCols = _setter("outputCols")
    setWeightCol = _setter("weightCol")
    setHandleInvalid = _setter("handleInvalid")
    setRelativeError = _setter("relativeError")

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(numBuckets=2, handleInvalid="error")
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        if unknown := [name for name in params if not self.hasParam(name)]:
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        self._set(**{name: value for name, value in params.items() if value is not None})
        return self

    def getNumBuckets(self) -> int:
        return int(self.getOrDefault(self.numBuckets))

    def getNumBucketsArray(self) -> list[int]:
        return list(self.getOrDefault(self.numBucketsArray))

    def _buckets(self) -> list[tuple[str, int]]:
        """Each input column, and its number."""
        is_one = self.isSet("inputCol")
        if is_one == self.isSet("inputCols") or self.isSet("outputCols" if is_one else "outputCol"):
            raise UsageError("give either inputCol and outputCol, or inputCols and outputCols")
        names = [self.getInputCol()] if is_one else self.getInputCols()
        if not is_one and (not self.isSet("outputCols") or len(self.getOutputCols()) != len(names)):
            raise UsageError("outputCols needs a name for each of inputCols")
        if not self.isSet("numBucketsArray"):
            return [(name, self.getNumBuckets()) for name in names]
        if self.isSet("numBuckets") or len(self.getNumBucketsArray()) != len(names):
            raise UsageError("give numBuckets, or else numBucketsArray with a number for each of inputCols")
        return list(zip(names, self.getNumBucketsArray(), strict=True))

    def _fit(self, dataset: DataFrame) -> Bucketizer:
        buckets = self._buckets()
        if self.getHandleInvalid() not in ("error", "skip", "keep"):
            raise UsageError(f"handleInvalid is {self.getHandleInvalid()!r}; it must be 'error', 'skip' or 'keep'")
        inputs = {f"column {at} of the inputs": name for at, (name, _) in enumerate(buckets)}
        counts = {alias: {"max_bin": count} for alias, (_, count) in zip(inputs, buckets, strict=True)}
        weight = "weightCol" if self.isSet("weightCol") and self.getWeightCol() else None
        inputs |= {weight: self.getWeightCol()} if weight else {}
        columns = []
        for own, (alias, name) in zip(dataset.select(*inputs.values()).schema, inputs.items(), strict=True):
            if not isinstance(own.dataType, types.NumericType):
                raise UsageError(f"the column {name!r} holds {own.dataType.simpleString()}; give numbers")
            # A Bucketizer compares doubles. Floats have the same order, in half the bytes.
            as_type = "float" if isinstance(own.dataType, types.FloatType) else "double"
            columns.append(functions.col(name).cast(as_type).alias(alias))
        error = self.getRelativeError()
        max_error = 0.125 if error >= 1 / 2048 else min(0.125, error * min(count for _, count in buckets))
        cuts = make_cuts(dataset.select(*columns), weight=weight, columns=counts, max_error=max_error)
        splits = [_splits(feature) for feature in cuts]
        model = Bucketizer(handleInvalid=self.getHandleInvalid())
        if self.isSet("inputCol"):
            return model.setInputCol(self.getInputCol()).setOutputCol(self.getOutputCol()).setSplits(splits[0])
        return model.setInputCols(self.getInputCols()).setOutputCols(self.getOutputCols()).setSplitsArray(splits)
