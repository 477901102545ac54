"""Options, files, sketches, stopping, and the manual's examples."""

import doctest
import importlib
import os
import pickle
import pkgutil
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import quantbin as qb

ROOT = Path(__file__).parents[2]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme_example_runs_with_numpy_alone(tmp_path):
    refuse_others = "import sys; sys.modules.update(dict.fromkeys(['pandas', 'pyarrow', 'scipy', 'sklearn']))\n"
    subprocess.run([sys.executable, "-c", refuse_others + python_blocks("README.md")[0]], cwd=tmp_path, check=True)


def test_the_manuals_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_manual_and_docstrings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    exec("\n".join(python_blocks("docs/python.md")), tutorial := {})
    for page in sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/python.md"}):
        exec("\n".join(python_blocks(page)), dict(tutorial))
    names = ["quantbin", *(f"quantbin.{module.name}" for module in pkgutil.iter_modules(qb.__path__))]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.failed for result in results) == 0
    written = sum(file.read_text().count(">>> ") for file in Path(qb.__file__).parent.glob("*.py"))
    assert sum(result.attempted for result in results) == written > 0


def test_options_reach_the_cuts():
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "code": [9, 2, -1, 9], "w": [3, 1, 1, 1], "q": [7, 7, 7, 9]})
    matrix = qb.quantize(
        frame, max_bin=2, weight="w", group="q", categorical="code", missing=-1, label=np.eye(4)[:, :2]
    )
    assert matrix.bins().tolist() == [[0, 1], [1, 0], [1, -1], [1, 1]]
    assert (matrix.weight.tolist(), matrix.group_sizes.tolist(), matrix.label.shape) == ([3, 1, 1, 1], [3, 1], (4, 2))
    assert qb.quantize(frame, columns={"x": {"max_bin": 2, "cuts": [3.5]}}).cuts["x"].values.tolist() == [4]
    new = pd.DataFrame({"code": [5, 9], "x": [-1, 2]})
    assert qb.quantize(new, ref=matrix).unseen == 1
    assert np.array_equal(matrix.cuts.encode(new), [[np.nan, np.nan], [2, 9]], equal_nan=True)
    with pytest.raises(qb.DataError, match="code"):
        qb.quantize(new, ref=matrix, unseen="error")


def test_a_folder_goes_to_a_file_within_a_budget(tmp_path, table):
    table.assign(part=np.arange(len(table)) // 2000).to_parquet(tmp_path / "big", partition_cols=["part"])
    qb.quantize(tmp_path / "big", label="y", ignore="part", exact=True, path=tmp_path / "a.qbin", memory="64M")
    matrix = qb.open(tmp_path / "a.qbin")
    assert np.array_equal(matrix.bins(), qb.quantize(table, label="y", exact=True).bins())
    assert np.array_equal(matrix.label, table.y)
    with pytest.raises(qb.FormatError):
        qb.open(next((tmp_path / "big").rglob("*.parquet")))


def test_sketches_merge_by_name_and_pickle(table):
    first = qb.Sketch(16, categorical="visits").push(iter([table[:1000], table[1000:2500]]))
    second = pickle.loads(
        pickle.dumps(qb.Sketch(16, categorical=["visits"]).push(table[2500:4000][table.columns[::-1]]))
    )
    merged = qb.Sketch(16, categorical="visits").merge(first).merge(second.push(table[4000:]))
    assert (first.rows, merged.rows) == (2500, len(table))
    cuts = qb.Sketch.from_bytes(merged.to_bytes()).cuts()
    assert pickle.loads(pickle.dumps(cuts)) == cuts != first.cuts()
    assert cuts["visits"].values.tolist() == sorted(set(table.visits))
    shares = np.searchsorted(np.sort(table.level), cuts["level"].values) / len(table)
    assert np.abs(shares - np.arange(1, 16) / 16).max() < 0.002
    with pytest.raises(qb.UsageError, match="max_bin"):
        qb.Sketch(8).merge(first)


def test_pickles_name_nothing_private(table):
    sketch = qb.Sketch(16).push(table)
    binner = qb.sklearn.QuantileBinner().fit(table[["level"]])
    for thing in (qb.Sketch(), sketch, sketch.cuts(), sketch.cuts()[0], binner, qb.DataError("bad"), qb.quantize):
        assert b"quantbin._" not in pickle.dumps(thing)
    assert sketch.to_bytes() in pickle.dumps(sketch)


def test_a_sketch_without_rows_pickles_its_arguments(table):
    sketch = qb.Sketch(8, categorical="visits", columns={"level": {"max_bin": 3}}, max_categories=4, missing=0)
    assert pickle.loads(pickle.dumps(sketch)).push(table).to_bytes() == sketch.push(table).to_bytes()
    with pytest.raises(qb.DeviceError):
        pickle.loads(pickle.dumps(qb.Sketch(device="cuda:99"))).push(table)


def test_a_reference_refuses_other_settings_than_its_own():
    rows = scipy.sparse.csr_matrix([[0, 3.0], [-1, 0]])
    for own, other in (("zero", "missing"), ("missing", "zero")):
        train = qb.quantize(rows, max_bin=8, absent=own)
        for same in ({}, {"absent": own, "max_bin": 8}):
            assert np.array_equal(qb.quantize(rows, ref=train, **same).bins(), train.bins())
        for different in ({"absent": other}, {"max_bin": 256}, {"missing": 3}):
            with pytest.raises(qb.UsageError, match="brings its own"):
                qb.quantize(rows, ref=train, **different)
    assert qb.xgboost.matrix(rows, ref=train, max_bin=8).cuts == train.cuts
    with pytest.raises(qb.UsageError, match="brings its own"):
        qb.xgboost.matrix(rows, ref=train, max_bin=256)


def test_other_threads_run_and_ctrl_c_stops_the_work():
    rows = np.broadcast_to(np.arange(16.0), (10**11, 16))  # Minutes of work, in no memory.
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        qb.quantize(rows)
    signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < 30


def test_progress_is_reported(capsys):
    seen = []
    qb.quantize(np.zeros((10, 2)), progress=lambda *report: seen.append(report))
    assert {("sketch", 10, 10), ("pack", 10, 10)} <= set(seen)
    rows = np.arange(300_000.0)
    qb.quantize(rows, weight=rows + 1, exact=True, memory="64M", progress=lambda *report: seen.append(report))
    assert {"sketch", "refine", "pack"} <= {stage for stage, _, _ in seen}
    qb.quantize(np.zeros((10, 2)), progress=True)
    assert "binning" in capsys.readouterr().err


def test_cuts_show_users_text_as_text():
    matplotlib.use("agg")
    cuts = qb.quantize(pd.DataFrame({"<b>$\\x$": [1, 2], "tag": ["<script>", "a"]})).cuts
    assert "&lt;b&gt;" in cuts._repr_html_() and "<script>" not in cuts._repr_html_()
    figure = cuts.plot()
    figure.canvas.draw()
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[1, 0], [2, 1]]


@pytest.mark.parametrize("stored", [False, True])
def test_bins_are_written_into_a_given_array(stored, tmp_path):
    rows = (np.arange(3_000_000).reshape(-1, 3) % 200).astype(np.float32)
    expected = rows.astype(np.int64)
    rows[5, 1], expected[5, 1] = np.nan, -1
    matrix = qb.quantize(rows, **({"path": tmp_path / "bins.qbin", "memory": "16M"} if stored else {}))
    for dtype in (np.uint8, np.int16, np.int64):
        out = np.full(rows.shape, 7, dtype)
        assert matrix.bins(out=out) is out and np.array_equal(out, expected.astype(dtype))
    whole = np.full((12, 3), 7, np.int16)
    matrix.cuts.transform(rows[:10], out=whole[1:11])
    assert whole.tolist() == [[7] * 3, *expected[:10].tolist(), [7] * 3]


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        (np.empty((200, 2), np.int8), "200 bins, but signed 8-bit integers hold only 128"),
        (np.empty((2, 200), np.int16), r"shape \(200, 2\)"),
        (np.empty(400, np.int16), r"shape \(200, 2\)"),
        (np.empty((200, 2, 1), np.int16), r"shape \(200, 2\)"),
        (np.empty((200, 2), np.int16, order="F"), "row-major"),
        (np.empty((200, 2)), "integers"),
        (np.empty((200, 2), ">i2"), "byte order"),
        (np.broadcast_to(np.int16(0), (200, 2)), "writable"),
        ([], "NumPy or CUDA array"),
    ],
)
def test_an_unfit_array_for_bins_is_refused(out, cause):
    with pytest.raises(qb.UsageError, match=cause):
        qb.quantize(np.arange(400.0).reshape(200, 2)).bins(out=out)


def test_the_arrays_of_a_matrix_are_read_only():
    rows = np.arange(12.0).reshape(4, 3)
    matrix = qb.quantize(rows, label=rows[:, :2], weight=rows[:, 1], base_margin=rows[:, 0], group=[1, 1, 2, 2], keep=2)
    for array in (matrix.label, matrix.weight, matrix.base_margin, matrix.group_sizes, matrix.kept["column_2"]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 9
