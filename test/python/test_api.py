"""The released interface. A line that has to change is a breaking change."""

import contextlib
import functools
import inspect
import os
import pickle
import sqlite3
import subprocess

import dask.array
import lightgbm
import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost

import quantbin as qb

# Each name's parameters, as in a `def`.
CALLS = {
    "quantize": """data, *, max_bin=None, label=None, weight=None, group=None, base_margin=None, ref=None, exact=False,
        max_error=0.125, categorical=None, columns=None, max_categories=None, ignore=None, keep=None, missing=None,
        absent=None, unseen="missing", path=None, memory=None, device=None, threads=None, progress=False""",
    "open": "path",
    "compare": "reference, data, *, groups=None, device=None, threads=None",
    "Cuts.load": "path",
    "Cuts.from_bytes": "stored",
    "Cuts.save": "self, path",
    "Cuts.to_bytes": "self",
    "Cuts.transform": "self, data, *, device=None, threads=None",
    "Cuts.encode": "self, data, dtype=np.float64",
    "Cuts.to_sql": "self, table, *, schema='', keep=()",
    "Cuts.plot": "self, features=None",
    "Model": "booster, cuts",
    "Model.predict": "self, data, **arguments",
    "Model.predict_proba": "self, data, **arguments",
    "QuantizedMatrix.bins": "self",
    "QuantizedMatrix.save": "self, path",
    "QuantizedMatrix.take": "self, rows",
    "QuantizedMatrix.select": "self, columns",
    "QuantizedMatrix.folds": "self, count=5, *, seed=0, shuffle=True",
    "QuantizedMatrix.histogram": "self, gradients, hessians=None, rows=None",
    "Cuts.select": "self, columns",
    "concat": "matrices",
    "catboost.pool": "matrix",
    "catboost.save_pool": "path, matrix",
    "xgboost.external_matrix": "matrix, *, ref=None, **arguments",
    "Sketch": """max_bin=256, *, max_error=0.125, categorical=None, columns=None, max_categories=None, missing=None,
        absent="missing", device=None, threads=None""",
    "Sketch.push": "self, data, *, weight=None, ignore=None",
    "Sketch.merge": "self, other",
    "Sketch.cuts": "self, max_bin=None",
    "Sketch.to_bytes": "self",
    "Sketch.from_bytes": "stored",
    "dask.make_cuts": "collection, max_bin=256, *, weight=None, ignore=None, threads=1, **settings",
    "dask.transform": "collection, cuts, *, threads=1",
    "lightgbm.dataset": "matrix, *, params=None",
    "lightgbm.save_dataset": "path, matrix",
    "sklearn.QuantileBinner": "n_bins=10, *, encode='ordinal', dtype=None, n_jobs=None",
    "sklearn.QuantileBinner.fit": "self, X, y=None, sample_weight=None",
    "sklearn.QuantileBinner.partial_fit": "self, X, y=None, sample_weight=None",
    "sklearn.QuantileBinner.transform": "self, X",
    "sklearn.QuantileBinner.inverse_transform": "self, X",
    "xgboost.matrix": "data, label=None, *, ref=None, max_bin=None, weight=None, **arguments",
}

# What an instance has, besides the methods above.
ATTRIBUTES = {
    "Cuts": "names max_bin categorical __len__ __getitem__ __iter__",
    "Drift": """name psi counts missing unseen below above reference_counts reference_missing reference_unseen
        reference_below reference_above""",
    "Feature": "name kind bins values representatives minimum maximum rank_error present pooled time",
    "QuantizedMatrix": "cuts shape unseen label weight base_margin group_sizes kept",
    "Sketch": "rows",
    "sklearn.QuantileBinner": "cuts_ n_bins_ bin_edges_",
    "xgboost.QuantileDMatrix": "cuts",
}

BASES = {
    "Error": [Exception],
    "DataError": [qb.Error, ValueError],
    "DeviceError": [qb.Error, RuntimeError],
    "FormatError": [qb.Error, ValueError],
    "IoError": [qb.Error, OSError],
    "LimitError": [qb.Error],
    "UsageError": [qb.Error, ValueError],
    "xgboost.QuantileDMatrix": [xgboost.QuantileDMatrix],
}

FRAME = pd.DataFrame({"x": [4.0, 1.0, 3.0, 2.0, np.nan], "town": ["b", "a", "b", "c", None]})


def find(name):
    """The public thing of that name, which its module must export."""
    thing = qb
    for part in name.split("."):
        owner, thing = thing, getattr(thing, part)
        assert not inspect.ismodule(owner) or inspect.ismodule(thing) or part in owner.__all__
    return thing


def keeps(function, released):
    """Whether it has the released parameters in their order, and otherwise only ones that no call need notice."""
    old = inspect.signature(eval(f"(lambda {released}: None)")).parameters
    new = inspect.signature(function).parameters
    kept = [own.replace(annotation=own.empty) for own in new.values() if own.name in old]
    added = [own for own in new.values() if own.name not in old]
    positional = [name for name, own in old.items() if own.kind <= own.POSITIONAL_OR_KEYWORD]
    gained_defaults = [own.replace(default=own.empty) if old[own.name].default is own.empty else own for own in kept]
    return (
        gained_defaults == list(old.values())
        and list(new)[: len(positional)] == positional
        and all(own.default is not own.empty or own.kind in (own.VAR_POSITIONAL, own.VAR_KEYWORD) for own in added)
    )


@pytest.mark.parametrize("name", CALLS)
def test_a_call_keeps_its_parameters(name):
    assert keeps(find(name), CALLS[name]), inspect.signature(find(name))


def test_only_additions_count_as_keeping():
    allowed = ["a, b=1, *, c=2", "a, b=1, d=0, *, c=2", "a, b=1, *, d=0, c=2, **more", "a=0, b=1, *, c=2"]
    refused = ["a, b=1", "a, z=1, *, c=2", "b=1, a=0, *, c=2", "a, b, *, c=2", "a, b=0, *, c=2", "a, *, b=1, c=2"]
    refused += ["a, d=0, b=1, *, c=2", "a, b=1, *, c=2, d", "a, /, b=1, *, c=2"]
    assert [now for now in allowed + refused if keeps(eval(f"lambda {now}: None"), allowed[0])] == allowed


def test_instances_keep_their_attributes():
    train = qb.quantize(FRAME)
    instances = [train, train.cuts, train.cuts[0], qb.compare(train, FRAME)[0], qb.Sketch()]
    instances += [qb.sklearn.QuantileBinner().fit(FRAME[["x"]]), qb.xgboost.matrix(FRAME)]
    by_class = {type(instance): instance for instance in instances}
    for name, attributes in ATTRIBUTES.items():
        assert [own for own in attributes.split() if not hasattr(by_class[find(name)], own)] == [], name


def test_classes_keep_their_bases():
    assert [name for name, bases in BASES.items() if not all(issubclass(find(name), own) for own in bases)] == []


def test_a_released_pickle_of_a_sketch_loads():
    empty = pickle.loads(b"cquantbin\nSketch\n)\x81(Vmax_bin\nI2\nVcategorical\nNVthreads\nI0\ndb.")
    stored = empty.push(FRAME).to_bytes()
    state = b"(Vstored\nB" + len(stored).to_bytes(4, "little") + stored + b"Vthreads\nI0\nd"
    assert pickle.loads(b"cquantbin\nSketch\n)\x81" + state + b"b.").cuts()["x"].values.tolist() == [3]


def test_the_version_is_the_tools():
    assert qb.__version__ in subprocess.check_output([os.environ["QUANTBIN_TOOL"], "--version"], text=True).split()


def test_cuts_describe_their_features():
    cuts = qb.quantize(FRAME, max_bin=2).cuts
    assert (cuts.max_bin, cuts.categorical, cuts["x"].minimum, cuts["x"].maximum) == (2, [1], 1, 4)
    assert cuts.transform(FRAME[:2].assign(x=cuts["x"].representatives))[:, 0].tolist() == [0, 1]
    matplotlib.use("agg")
    assert [axes.get_title() for axes in cuts.plot(["town", 0]).axes] == ["town", "x"]


def test_cuts_are_stored_and_hashed_by_value(tool, tmp_path):
    cuts = qb.quantize(FRAME, max_bin=2).cuts
    cuts.save(tmp_path / "cuts")
    copies = {cuts, qb.Cuts.load(tmp_path / "cuts"), qb.Cuts.from_bytes(cuts.to_bytes())}
    assert len(copies) == 1 and qb.quantize(FRAME).cuts not in copies
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    tool("quantize", "a.csv", "--ref", "cuts", "--keep-empty-rows", "-o", "a.qbin")
    assert np.array_equal(qb.open(tmp_path / "a.qbin").bins(), cuts.transform(FRAME, device="cpu", threads=1))


def test_sql_reads_a_schemas_table_and_keeps_columns():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript("""
            ATTACH ':memory:' AS other; CREATE TABLE t (x, town, id);
            CREATE TABLE other.t AS SELECT 3.5 AS x, 'c' AS town, 77 AS id""")
        query = qb.quantize(FRAME).cuts.to_sql("t", schema="other", keep=["id"])
        assert pd.read_sql(query, database).to_dict("records") == [{"x": 2, "town": 2, "id": 77}]


def test_a_matrix_has_its_shape_and_base_margins():
    margins = np.arange(10.0).reshape(5, 2)
    matrix = qb.quantize(FRAME, base_margin=margins)
    assert matrix.shape == (5, 2) and np.array_equal(matrix.base_margin, margins)
    assert qb.quantize(FRAME).base_margin is None


def test_compare_takes_paths_and_gives_the_references_counts(tmp_path):
    qb.quantize(FRAME, path=tmp_path / "train.qbin")
    later = FRAME.assign(town=["a", "y", "z", "c", None])
    later.to_parquet(tmp_path / "later.parquet")
    qb.quantize(later, ref=tmp_path / "train.qbin", path=tmp_path / "later.qbin")
    town = qb.compare(tmp_path / "later.qbin", tmp_path / "train.qbin")[1]
    assert (town.reference_counts.tolist(), town.reference_missing, town.reference_unseen) == ([1, 0, 1], 1, 2)
    town = qb.compare(tmp_path / "train.qbin", tmp_path / "later.parquet", device="cpu", threads=1)[1]
    assert (town.counts.tolist(), town.unseen, town.reference_counts.tolist()) == ([1, 0, 1], 2, [1, 2, 1])


def test_a_sketch_takes_the_settings_of_quantize():
    cuts = qb.Sketch(max_categories=2, missing=4, device="cpu", threads=1).push(FRAME).cuts(2)
    assert (cuts["x"].bins, cuts["x"].maximum, cuts["town"].bins, cuts["town"].pooled) == (2, 3, 2, True)
    assert qb.Sketch(absent="zero").push(scipy.sparse.csr_matrix([[0], [5.0]])).cuts()[0].minimum == 0
    rows = np.random.default_rng(6).normal(size=300_000)
    tight, loose = (qb.Sketch(max_error=most).push(rows).cuts()[0].rank_error * 256 for most in (0.02, 1))
    assert tight <= 0.02 < loose <= 1


def test_device_and_threads_are_checked_wherever_they_are_taken():
    train = qb.quantize(FRAME)
    calls = [
        functools.partial(qb.quantize, FRAME),
        functools.partial(train.cuts.transform, FRAME),
        functools.partial(qb.compare, train, FRAME),
        lambda **arguments: qb.Sketch(**arguments).push(FRAME),
    ]
    for call in calls:
        with pytest.raises(qb.DeviceError):
            call(device="cuda:99")
        with pytest.raises(qb.UsageError, match="threads"):
            call(threads=-2)


def test_n_jobs_is_a_number_of_threads_or_all():
    for n_jobs in (1, -1):
        assert qb.sklearn.QuantileBinner(2, n_jobs=n_jobs).fit_transform([[2], [1]]).tolist() == [[1], [0]]
    with pytest.raises(qb.UsageError, match="threads"):
        qb.sklearn.QuantileBinner(n_jobs=10**6).fit([[2], [1]])


def test_dask_passes_on_threads_and_settings():
    array = dask.array.arange(8, chunks=3)[:, None]
    cuts = qb.dask.make_cuts(array, threads=2, categorical=0, missing=7)
    assert (cuts[0].kind, cuts[0].bins) == ("categorical", 7)
    for call in (qb.dask.make_cuts, functools.partial(qb.dask.transform, cuts=cuts)):
        with pytest.raises(qb.UsageError, match="threads"):
            call(array, threads=-2).compute()


def test_lightgbm_loads_a_saved_dataset(tmp_path):
    qb.lightgbm.save_dataset(tmp_path / "a.bin", qb.quantize(FRAME, label=[0, 1, 1, 0, 1]))
    dataset = lightgbm.Dataset(tmp_path / "a.bin", params={"verbose": -1}).construct()
    assert (dataset.get_feature_name(), dataset.get_label().tolist()) == (["x", "town"], [0, 1, 1, 0, 1])


def test_xgboost_gets_weights_and_its_own_arguments():
    rows = np.arange(1.0, 5.0)[:, None]
    matrix = qb.xgboost.matrix(rows, max_bin=2, weight=[3, 1, 1, 1], feature_names=["x"])
    assert (matrix.get_weight().tolist(), matrix.feature_names) == ([3, 1, 1, 1], ["x"])
    assert matrix.cuts[0].values.tolist() == [2]
