"""Tables in a real Dask cluster and in real Spark, against the same tables in one process."""

import itertools
import json
import os
import pickle
import resource
import signal
import subprocess
import sys
from pathlib import Path

import dask.array
import dask.dataframe
import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from distributed import Client, LocalCluster
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import Bucketizer, VectorAssembler
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from sklearn.metrics import log_loss

import quantbin as qb


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers,
        Client(workers) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # Short jobs do not repay more compiling.
            "spark.sql.execution.arrow.maxRecordsPerBatch": 500,
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
            "spark.ui.enabled": False,
        }
        with SparkSession.builder.master("local[2,3]").config(map=settings).getOrCreate() as session:
            yield session


class DaskEngine:
    module = qb.dask

    def frame(self, parts, on_read=lambda index: None):
        """A table with these partitions. A worker calls `on_read` each time that it reads one."""

        def read(index):
            on_read(index)
            return parts[index]

        return dask.dataframe.from_map(read, range(len(parts)), meta=parts[0][:0], enforce_metadata=False)


class SparkEngine:
    module = qb.spark

    def __init__(self, session):
        self.session = session

    def frame(self, parts, on_read=lambda index: None):
        schema = pa.Schema.from_pandas(pd.concat(parts), preserve_index=False)
        tables = [pa.Table.from_pandas(part, schema, preserve_index=False) for part in parts]

        def read(batches):
            index = next(batches)[0][0].as_py()
            for at, batch in enumerate(tables[index].to_batches(500)):
                yield batch
                if at == 0:
                    on_read(index)

        return self.session.range(len(parts), numPartitions=len(parts)).mapInArrow(read, from_arrow_schema(schema))


@pytest.fixture(params=["dask", "spark"])
def engine(request, monkeypatch):
    monkeypatch.setattr(qb._cluster, "FAN_IN", 2)  # A few partitions then make a tree of several levels.
    if request.param == "spark":
        return SparkEngine(request.getfixturevalue("spark"))
    request.getfixturevalue("client")
    return DaskEngine()


def split(frame, *bounds):
    return [frame[first:end] for first, end in itertools.pairwise([0, *bounds, len(frame)])]


def contents(matrix):
    arrays = {"bins": matrix.bins(), **matrix.kept}
    arrays |= {role: getattr(matrix, role) for role in ("label", "weight", "base_margin", "group_sizes")}
    return {name: None if own is None else own.tolist() for name, own in arrays.items()} | {"classes": matrix.classes}


def assert_within_certified_error(column, weights, feature):
    shares = np.array([weights[column < cut].sum() for cut in feature.values]) / weights.sum()
    aims = np.arange(1, feature.bins) / feature.bins
    assert np.abs(shares - aims).max() <= feature.rank_error + weights.max() / weights.sum()
    assert feature.rank_error <= 1 / 2048


def test_a_folder_is_the_single_table(engine, table, tmp_path, tool):
    """Partitions are skewed or empty, some have no `income` or `region`, and each has only some of the classes."""
    rows = np.arange(len(table))
    table = table.drop(columns="day").assign(
        y=np.array(["zebra", "élan", "ant"])[rows // 2000],
        w=1.0 + rows % 3,
        margin=rows / 7,
        query=[f"q{row // 45}" for row in rows],
        id=pd.Series(rows + 2**60, dtype="Int64").mask(rows < 10),
    )
    table.loc[:49, ["income", "region"]] = None
    roles = {"label": "y", "weight": "w", "group": "query", "base_margin": "margin", "keep": ["id", "region"]}
    settings = {"max_bin": 32, "columns": {"level": {"max_bin": 5}}, "categorical": "visits", "missing": 0.5}
    frame = engine.frame(split(table, 0, 10, 50, 5000))

    made = engine.module.quantize(frame, tmp_path / "bins", **roles, **settings)
    whole = qb.quantize(table, ref=made.cuts)  # The cuts bring the roles and the classes.
    assert contents(made) == contents(whole) == contents(qb.open(tmp_path / "bins"))
    assert contents(made) | {"bins": 0} == contents(qb.quantize(table, **roles, **settings)) | {"bins": 0}
    assert made.classes == ("ant", "zebra", "élan") and made.group_sizes[0] == 45
    assert [made.cuts[name].bins for name in ("level", "tenth", "income")] == [5, 8, 32]
    assert made.cuts["visits"].kind == "categorical"
    assert len(os.listdir(tmp_path / "bins")) == 4 + 1

    shares = [qb.open(tmp_path / "bins", part=rank, parts=3) for rank in range(3)]
    assert [share.shape[0] for share in shares] == [2025, 1980, 1995]
    assert contents(qb.concat(shares)) == contents(whole)
    assert contents(pickle.loads(pickle.dumps(shares[1]))) == contents(shares[1])

    tool("export", "bins", "--to", "csv", "-o", "folder.csv")
    whole.save(tmp_path / "whole.qbin")
    tool("export", "whole.qbin", "--to", "csv", "-o", "whole.csv")
    assert (tmp_path / "folder.csv").read_text() == (tmp_path / "whole.csv").read_text()
    with pytest.raises(AssertionError, match="would overwrite the input"):
        tool("export", "bins", "--to", "csv", "-o", "bins/manifest")
    drift = subprocess.check_output([os.environ["QUANTBIN_TOOL"], "compare", "bins", "bins", "--json"], cwd=tmp_path)
    assert json.loads(drift)["rows"] == len(table)
    assert {own.psi for own in qb.compare(made, tmp_path / "bins")} == {0}

    valid = engine.module.quantize(engine.frame([table[-100:]]), tmp_path / "valid", ref=tmp_path / "bins")
    assert contents(valid) == contents(qb.quantize(table[-100:], ref=made))


def test_a_killed_worker_changes_nothing(engine, tmp_path, monkeypatch):
    random = np.random.default_rng(2)
    table = pd.DataFrame({"x": np.sort(random.lognormal(size=60_000)), "w": random.uniform(0.5, 2, 60_000)})

    def die_once_in_each_pass(index):
        stage = "writing" if (tmp_path / "has cuts").exists() else "sketching"
        if index == 1 and not (mark := tmp_path / f"killed {stage}").exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def noting_cuts(*arguments, make=qb._cluster._make_cuts):
        result = make(*arguments)
        (tmp_path / "has cuts").touch()
        return result

    monkeypatch.setattr(qb._cluster, "_make_cuts", noting_cuts)
    frame = engine.frame(split(table, 20_000, 40_000), die_once_in_each_pass)
    made = engine.module.quantize(frame, tmp_path / "bins", weight="w", max_bin=64)
    assert len(list(tmp_path.glob("killed *"))) == 2
    assert_within_certified_error(table.x, table.w, made.cuts["x"])
    assert contents(made) == contents(qb.quantize(table, ref=made))
    assert len(os.listdir(tmp_path / "bins")) == 3 + 1


def test_bad_rows_are_an_error_on_the_driver_and_leave_no_folder(engine, tmp_path):
    table = pd.DataFrame({"x": np.arange(9.0), "w": [1.0] * 7 + [-1, 1], "q": [1, 1, 2, 2, 3, 3, 1, 1, 1]})
    frame = engine.frame(split(table, 6))
    with pytest.raises(qb.DataError, match="^partition 1: .*weight"):
        engine.module.quantize(frame, tmp_path / "bins", weight="w")
    with pytest.raises(qb.DataError, match="row 6: an earlier group's id comes back"):
        engine.module.quantize(frame, tmp_path / "bins", group="q")
    assert not (tmp_path / "bins").exists()


def test_a_table_without_rows(engine, tmp_path):
    table = pd.DataFrame({"x": [1.0, 2], "y": [0, 1]})
    made = engine.module.quantize(engine.frame([table[:0]] * 2), tmp_path / "bins", label="y")
    assert (made.shape, made.cuts.names) == ((0, 1), ("x",))
    assert qb.open(tmp_path / "bins", part=1, parts=2).shape == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"exact": True}, qb.UsageError, "^`exact` does not apply"),
        ({"max_bin": 1}, qb.UsageError, "^max_bin is 1"),
        ({"label": np.arange(4)}, qb.UsageError, "^`label` must name a column"),
        ({"unseen": "drop"}, qb.UsageError, "^unseen is 'drop'"),
        ({"lable": "x"}, TypeError, "lable"),
        ({"delimiter": ";"}, qb.UsageError, "how to read files"),
        ({"label": "z"}, qb.UsageError, 'no column "z"'),
        ({}, qb.DataError, 'partitions 0 to 1: .*"mixed". is numeric, but text'),
        ({"label": "mixed"}, qb.DataError, "text in one part of the table, but not in another"),
        ({"ignore": "mixed", "folder": "s3://bucket/bins"}, qb.UsageError, "file system that all workers share"),
        ({"ignore": "mixed", "folder": "."}, qb.UsageError, "holds other files, such as notes"),
    ],
)
def test_what_is_refused(client, tmp_path, monkeypatch, arguments, error, cause):
    monkeypatch.chdir(tmp_path)
    Path("notes").touch()
    parts = [pd.DataFrame({"x": [1, 2], "mixed": cells}) for cells in ([1, 2], ["a", "b"])]
    with pytest.raises(error, match=cause):
        qb.dask.quantize(DaskEngine().frame(parts), **({"folder": "bins"} | arguments))
    assert os.listdir() == ["notes"]


def test_a_folder_is_replaced_whole_or_not_at_all(client, tmp_path):
    table, folder = pd.DataFrame({"x": np.arange(12.0)}), tmp_path / "bins"
    qb.dask.quantize(DaskEngine().frame(split(table, 4, 8)), folder, max_bin=2)

    def shrinks(part):
        is_read_again = (mark := tmp_path / str(part.index[0])).exists()
        mark.touch()
        return part[1:] if is_read_again else part

    with pytest.raises(qb.DataError, match="had 12 rows, but 10 when it was read again"):
        qb.dask.quantize(DaskEngine().frame(split(table, 6)).map_partitions(shrinks, meta=table[:0]), folder)
    assert qb.open(folder).bins().ravel().tolist() == [0] * 6 + [1] * 6 and len(os.listdir(folder)) == 3 + 1
    qb.dask.quantize(DaskEngine().frame([table[:3]]), folder)
    assert qb.open(folder).bins().ravel().tolist() == [0, 1, 2] and len(os.listdir(folder)) == 1 + 1
    (folder / "manifest").unlink()
    with pytest.raises(qb.FormatError, match="unfinished"):
        qb.open(folder)


def test_a_task_that_runs_again_even_after_the_end_is_harmless(tmp_path):
    """The late attempt has its rows in another order, as after a shuffle."""
    parts, attempts = split(pd.DataFrame({"x": np.arange(6)}), 3), []

    class Repeating:
        zoned_columns = list

        def run(self, task, merge=None):
            attempts.append(lambda: task(0, [parts[0][::-1]], {}))
            attempts[-1]()
            return [task(at, [part], {}) for at, part in enumerate(parts)]

    qb._cluster.quantize(Repeating(), tmp_path, {})
    assert len(os.listdir(tmp_path)) == 2 + 1
    attempts[-1]()
    assert qb.open(tmp_path).bins().ravel().tolist() == list(range(6))


def test_a_folder_may_have_more_parts_than_a_process_can_hold_open(tmp_path):
    rows = np.arange(100.0)[:, None]
    with dask.config.set(scheduler="sync"):
        qb.dask.quantize(dask.array.from_array(rows, chunks=1), tmp_path)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))"
    program = f"{limit}; import quantbin; print(quantbin.open('.').bins().ravel().tolist())"
    assert json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)) == list(range(100))


def test_partitions_of_different_types(client, tmp_path):
    parts = [
        pd.DataFrame({"n": [1, 2], "s": [np.nan, np.nan], "c": pd.Categorical(["b", "a"]), "id": np.int8([1, 2])}),
        pd.DataFrame({"id": [None, None], "n": [2.5, np.nan], "s": ["u", "v"], "c": pd.Categorical(["c", "b"])}),
        pd.DataFrame({"n": np.float32([0.5, 3]), "s": [None, "u"], "c": ["a", "d"], "id": [2**40, 5]}),
    ]
    made = qb.dask.quantize(DaskEngine().frame(parts), tmp_path, keep="id")
    assert made.bins().T.tolist() == [[1, 2, 3, -1, 0, 4], [-1, -1, 0, 1, -1, 0], [1, 0, 2, 1, 0, 3]]
    assert made.kept["id"].tolist() == [1, 2, None, None, 2**40, 5]
    assert contents(made) == contents(qb.quantize(parts, keep="id"))
    with pytest.raises(qb.DataError, match="partitions 0 to 1: only some have the column 'n'"):
        qb.dask.make_cuts(DaskEngine().frame([parts[0], parts[1].drop(columns="n")]), ignore=iter(["id"]))


def test_arrays_with_labels_of_their_own(client, tmp_path):
    rows, words = np.arange(24.0).reshape(12, 2), np.repeat(["c", "a", "b"], 4)
    array, label = dask.array.from_array(rows, chunks=(4, 1)), dask.array.from_array(words, chunks=4)
    for classes in (None, ["b", "c", "a", "d"]):
        made = qb.dask.quantize(array, tmp_path, label=label, weight=array[:, 1], classes=classes)
        assert contents(made) == contents(qb.quantize(rows, label=words, weight=rows[:, 1], classes=classes))
    bins = qb.dask.transform(array, qb.dask.quantize(array, tmp_path, label=0))
    assert bins.shape == (12, 1) and bins.ravel().compute().tolist() == list(range(12))
    with pytest.raises(qb.UsageError, match="`label` has 2 partitions, but the table has 3"):
        qb.dask.quantize(array, tmp_path, label=label.rechunk(6))


def test_a_workers_memory_does_not_grow_with_the_partitions(client, tmp_path):
    def peak_mib(partitions):
        array = dask.array.random.default_rng(0).random((partitions * 125_000, 4), chunks=(125_000, 4))
        qb.dask.quantize(array, tmp_path)
        return max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values()) / 1024

    few = peak_mib(40)
    assert peak_mib(160) < few + 64  # A worker reads 230 MiB more.


def test_an_arrays_cuts_are_within_their_certified_error(client):
    random = np.random.default_rng(4)
    rows = np.column_stack([random.normal(size=400_000), np.sort(random.lognormal(size=400_000))])
    weights = random.uniform(0.5, 2, len(rows))
    array = dask.array.from_array(rows, chunks=(20_000, 1))
    cuts = qb.dask.make_cuts(array, 64, weight=dask.array.from_array(weights, chunks=20_000))
    for column, own in zip(rows.T, cuts, strict=True):
        assert own.bins == 64
        assert_within_certified_error(column, weights, own)
    assert np.array_equal(qb.dask.transform(array, cuts).compute(), cuts.transform(rows))


def test_a_frame_with_text_and_empty_partitions(client, table):
    frame = dask.dataframe.from_pandas(table.sort_values("level", ignore_index=True), npartitions=10)
    frame = frame[frame.level > -1]
    cuts = qb.dask.make_cuts(frame, ignore="y")
    assert cuts["region"].values == ["east", "north", "south", "west"]
    assert cuts["level"].present == (table.level > -1).sum()
    binned = qb.dask.transform(frame, cuts).compute()
    assert tuple(binned.columns) == cuts.names
    assert np.array_equal(binned, cuts.transform(frame.compute()))


def test_columns_are_found_by_label_and_positions_count_the_tables_own(client):
    frame = pd.DataFrame({"y": [0, 1] * 6, "a": range(12), "chunks": [7, 8, 9] * 4})
    parts = dask.dataframe.from_pandas(frame, npartitions=3)
    cuts = qb.dask.make_cuts(parts, ignore="y", categorical=[2], columns={1: {"max_bin": 2}})
    assert [(own.kind, own.bins) for own in cuts] == [("numeric", 2), ("categorical", 3)]
    assert np.array_equal(qb.dask.transform(parts[["chunks", "a"]], cuts).compute(), cuts.transform(frame))
    numbered = dask.dataframe.from_pandas(pd.DataFrame(frame.to_numpy()), npartitions=3)
    cuts = qb.dask.make_cuts(numbered)
    assert np.array_equal(qb.dask.transform(numbered[[2, 0, 1]], cuts).compute(), cuts.transform(frame.to_numpy()))


def test_a_partition_whose_text_is_all_null(client):
    parts = dask.dataframe.from_pandas(pd.DataFrame({"s": [None, None, "a", "b"]}), npartitions=2)
    assert qb.dask.transform(parts, qb.dask.make_cuts(parts)).compute().s.tolist() == [-1, -1, 0, 1]


def test_spark_bins_each_feature_in_its_place(spark, table):
    table = table.rename(columns={"level": "a.b`c"}).assign(day=table.day.astype("M8[us]"))
    frame = VectorAssembler(inputCols=["tenth", "visits"], outputCol="v").transform(
        SparkEngine(spark).frame(split(table, 0, 1000))
    )
    cuts = qb.spark.make_cuts(frame, 16, label="y", ignore=["tenth", "visits"])
    assert cuts.names[-2:] == ("v[0]", "v[1]") and cuts["day"].time == "instant"
    binned = qb.spark.transform(frame, cuts).toArrow().to_pandas()
    assert list(binned.columns) == [*table.columns, "v[0]", "v[1]"] and binned.y.tolist() == table.y.tolist()
    elements = table.assign(**{"v[0]": table.tenth, "v[1]": table.visits})
    assert np.array_equal(binned[list(cuts.names)], cuts.transform(elements))
    assert "v" in qb.spark.transform(frame, cuts.select("income")).first()
    with pytest.raises(qb.DataError, match="lacks the cuts' column 'income'"):
        qb.spark.transform(frame.drop("income"), cuts)


def test_lists_and_vectors_may_be_null_in_whole_partitions(spark, tmp_path):
    ids = spark.range(0, 6, 1, 3)
    lists = ids.selectExpr("id", "if(id in (2, 3), array(1d * id, 5d), null) v")
    vectors = VectorAssembler(inputCols=["id"], outputCol="v").transform(ids).selectExpr("id", "if(id < 2, null, v) v")
    assert contents(qb.spark.quantize(lists, tmp_path)) == contents(qb.quantize(lists.toArrow().combine_chunks()))
    assert qb.spark.quantize(vectors, tmp_path).bins()[:, 1].tolist() == [-1, -1, 0, 1, 2, 3]
    with pytest.raises(qb.DataError, match="their length is unknown"):
        qb.quantize([lists.toArrow()[:2], lists.toArrow()[2:]])


def test_cuts_refuse_the_local_times_that_spark_gives_to_pandas(spark, tmp_path):
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        frame = spark.range(0, 24, 1, 2).selectExpr("timestamp_seconds(1600000000 + id * 3600) at")
        cuts, local = qb.spark.quantize(frame, tmp_path).cuts, frame.toPandas()
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    with pytest.raises(qb.DataError, match="'at' has no time zone"):
        cuts.transform(local)
    assert cuts.transform(local["at"].dt.tz_localize("America/New_York")).ravel().tolist() == list(range(24))


def test_the_discretizer_gives_a_stock_bucketizer_with_our_bins(spark, tmp_path):
    random = np.random.default_rng(3)
    table = pd.DataFrame(
        {
            "x": random.normal(size=5000).astype(np.float32),
            "odd": random.choice([-np.inf, -1, -0.0, 0.0, 1, np.inf, np.nan], 5000),
            "count": random.poisson(3, 5000),
            "one": 7,
            "w": random.exponential(size=5000),
        }
    )
    frame, names, counts = SparkEngine(spark).frame(split(table, 100)), list(table)[:4], [10, 8, 3, 2]
    outputs = [f"{name} bin" for name in names]
    ours = qb.spark.QuantileDiscretizer(inputCols=names, outputCols=outputs, numBucketsArray=counts, weightCol="w")
    Pipeline(stages=[ours.setHandleInvalid("keep")]).fit(frame).save(str(tmp_path / "model"))
    assert not any(b"quantbin" in file.read_bytes() for file in (tmp_path / "model").rglob("*") if file.is_file())
    model = PipelineModel.load(str(tmp_path / "model"))
    assert type(model.stages[0]) is Bucketizer
    buckets = model.transform(frame).select(outputs).toArrow().to_pandas().fillna(-1)
    settings = {name: {"max_bin": count} for name, count in zip(names, counts, strict=True)}
    expected = qb.quantize(table, weight="w", columns=settings, exact=True).bins()
    assert np.array_equal(buckets.iloc[:, 1:], expected[:, 1:])
    shares = np.cumsum(np.bincount(buckets["x bin"].astype(int), table.w)) / table.w.sum()
    assert np.abs(shares - np.arange(1, 11) / 10).max() <= 1 / 2048 + table.w.max() / table.w.sum()

    manual = (Path(__file__).parents[2] / "docs" / "clusters.md").read_text()
    exec(manual.split("```py\n")[1].split("```")[0], shown := {"dataframe": frame.withColumnRenamed("x", "income")})
    assert len(shown["bucketizer"].getSplitsArray()[0]) == 11

    single = qb.spark.QuantileDiscretizer(inputCol="count", outputCol="half")
    single.save(str(tmp_path / "estimator"))
    assert type(single).load(str(tmp_path / "estimator")).fit(frame).getSplits() == [-np.inf, 3, np.inf]
    with pytest.raises(qb.UsageError, match="either inputCol"):
        single.setInputCols(["x"]).fit(frame)


def trained_by_workers(example, folder):
    script = Path(__file__).parents[2] / "examples" / "trainers" / f"distributed_{example}.py"
    with subprocess.Popen([sys.executable, script, folder, "2", folder.parent / "model"], process_group=0) as run:
        try:
            assert run.wait(300) == 0
        except subprocess.TimeoutExpired:  # Workers that disagree wait for each other.
            os.killpg(run.pid, signal.SIGKILL)
            raise
    return pickle.loads((folder.parent / "model").read_bytes())


def trained_alone(example, matrix):
    if example == "lightgbm":
        booster = lightgbm.train({"objective": "binary", "verbose": -1}, qb.lightgbm.dataset(matrix), 40)
    else:
        booster = xgboost.train({"objective": "binary:logistic"}, qb.xgboost.matrix(matrix), 20)
    return qb.Model(booster, matrix.cuts)


def assert_trained_alike(example, folder, rows, labels):
    """LightGBM's workers estimate the rows in a leaf from hessians, so only its first tree must be the same."""
    together, alone = trained_by_workers(example, folder), trained_alone(example, qb.open(folder))
    same_trees = {"num_iteration": 1} if example == "lightgbm" else {}
    assert np.allclose(together.predict(rows, **same_trees), alone.predict(rows, **same_trees), atol=1e-5)
    assert log_loss(labels, together.predict(rows)) < 1.03 * log_loss(labels, alone.predict(rows)) < 0.35


@pytest.mark.parametrize("example", ["lightgbm", "xgboost"])
def test_workers_train_as_good_a_model_as_one_process(client, table, tmp_path, example):
    """The shares differ: in the first, some columns are mostly zero or missing, and one category is absent."""
    random = np.random.default_rng(5)
    table = table.assign(gain=random.normal(size=len(table)))
    table.loc[:2499, "gain"] *= random.random(2500) < 0.1
    table.loc[:2499, "tenth"] = table.tenth[:2500].where(random.random(2500) < 0.2)
    table.loc[:2499, "region"] = table.region[:2500].replace("east", "north")
    signal = table.level + 2 * table.gain + table.tenth.fillna(1) + (table.region == "east") - (table.refund > 0)
    table["y"] = signal + random.normal(scale=0.5, size=len(table)) > 0.5
    train, held_out = table[:5000], table[5000:]
    qb.dask.quantize(DaskEngine().frame(split(train, 300, 4000)), tmp_path / "bins", label="y")
    assert_trained_alike(example, tmp_path / "bins", held_out, held_out.y)


def test_a_parallel_tree_learner_lays_out_any_matrix_as_a_share_is():
    """A feature that this worker's rows hardly use is not left out, since another's may use it."""
    matrix = qb.quantize(scipy.sparse.eye_array(200, format="csr"), label=np.arange(200), absent="zero")
    for parameters, bins in [({}, 0), ({"tree_learner": "data"}, 3)]:
        assert qb.lightgbm.dataset(matrix, params=parameters | {"verbose": -1}).feature_num_bin(7) == bins


def test_lightgbms_workers_agree_on_sparse_features_that_only_some_use(client, tmp_path):
    random = np.random.default_rng(6)
    density = np.where(
        np.arange(4000)[:, None] < 2000, np.tile([0.9, 0.001, 0.1], 100), np.tile([0.1, 0.2, 0.001], 100)
    )
    cells = random.normal(size=(4000, 300)) * (random.random((4000, 300)) < density)
    labels = cells[:, :6].sum(axis=1) + random.normal(scale=0.3, size=4000) > 0
    array = dask.array.from_array(cells, chunks=(1000, -1)).map_blocks(scipy.sparse.csr_array)
    label = dask.array.from_array(labels, chunks=1000)
    qb.dask.quantize(array, tmp_path / "bins", label=label, absent="zero", max_bin=16)
    assert_trained_alike("lightgbm", tmp_path / "bins", scipy.sparse.csr_array(cells), labels)
