"""Files, with the arguments and calls that only Python has. See also the folder conformance."""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quantbin as qb
import quantbin._decoders


@pytest.fixture(autouse=True)
def in_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def by_tool(tool):
    def run(file, *arguments, columns=None):
        if columns:
            Path("columns.json").write_text(json.dumps(columns))
            arguments += ("--columns", "columns.json")
        tool("quantize", file, *arguments, "-o", f"{file}.qbin")
        return qb.open(f"{file}.qbin")

    return run


def write_csv(name, **columns):
    Path(name).write_text("".join(",".join(row) + "\n" for row in [columns, *zip(*columns.values(), strict=True)]))


def test_a_columns_own_words_are_missing_in_it_alone(by_tool):
    write_csv(
        "a.csv",
        y=["0", "1", "0", "1", "0"],
        score=["700", "n/k", "-1", " n/k", "95"],
        share=["0.5", "NA", "lost", "", "1e-3"],
        day=["2026-01-02", "never", "2025-12-31", "NaT", "2026-03-01"],
        hour=["09:30:00", "never", "08:00:00", "23:59:00", ""],
        town=["n/k", "lost", "Ayr", "<NA>", "NA"],
    )
    columns = {
        "score": {"missing": [-1, "n/k"]},
        "share": {"missing": ["lost"]},
        "day": {"missing": ["never"]},
        "hour": {"missing": ["never"]},
        "town": {"missing": ["lost"], "special": ["NA"]},
    }
    right = by_tool("a.csv", "--label", "y", columns=columns)
    assert right.bins()[:, 0].tolist() == [1, -1, -1, -1, 0]
    assert right.cuts["town"].values == ["Ayr", "NA", "n/k"]
    for given in (columns, dict(enumerate(columns.values(), 1))):
        matrix = qb.quantize("a.csv", label="y", columns=given)
        assert np.array_equal(matrix.bins(), right.bins())
        assert matrix.cuts.categorical == [4]
    assert np.array_equal(qb.quantize("a.csv", ref=right).bins(), right.bins())

    sketch = qb.Sketch(columns=columns).push("a.csv", ignore="y")
    cuts = pickle.loads(pickle.dumps(sketch)).push(iter(["a.csv", "a.csv"])).cuts()
    assert np.array_equal(cuts.transform("a.csv"), right.bins())
    assert [own.present for own in cuts] == [3 * own.present for own in right.cuts]


@pytest.mark.parametrize("word_first", [False, True])
def test_a_missing_word_may_be_in_any_batch(by_tool, word_first):
    numbers, words = [str(row % 50) for row in range(200_000)], ["n/k"] * 200_000
    write_csv("a.csv", score=words + numbers if word_first else numbers + words, other=numbers * 2)
    columns = {"score": {"missing": ["n/k"]}}
    assert np.array_equal(qb.quantize("a.csv", columns=columns).bins(), by_tool("a.csv", columns=columns).bins())


def test_another_word_after_the_first_batch_is_refused():
    write_csv("a.csv", score=["100"] * 400_000 + ["n/k", "lost"])
    with pytest.raises(qb.DataError, match='"score".*"lost"'):
        qb.quantize("a.csv", columns={"score": {"missing": ["n/k"]}})


def test_a_references_categories_are_read_as_typed(by_tool):
    write_csv("a.csv", country=["NA", "FR", "ZA"], code=["007", "7", "x"], town=["Ayr", "NA", "Rye"])
    write_csv("b.csv", town=["NA", "Rye", "Ayr"], code=["7", "007", ""], country=["NA", "null", "NA"])
    train = by_tool("a.csv", "--text", "country,code")
    right = by_tool("b.csv", "--ref", "a.csv.qbin").bins()
    assert right.tolist() == [[1, 1, -1], [-1, 0, 1], [1, -1, 0]]
    matrix = qb.quantize("b.csv", ref=train)
    assert np.array_equal(matrix.bins(), right) and matrix.unseen == 1
    assert np.array_equal(train.cuts.transform("b.csv"), right)
    assert np.array_equal(np.nan_to_num(train.cuts.encode("b.csv"), nan=-1), right)
    assert qb.compare(train, "b.csv")[0].counts.tolist() == [0, 2, 0]


def test_padding_is_no_part_of_a_cell(by_tool):
    write_csv(
        "a.csv",
        town=[" Ayr", "Ayr\t", " Rye ", " NA"],
        score=[" 10", " NA", "9 ", " "],
        **{" day ": [" 2026-01-02", "2025-12-31 ", " ", "2026-03-01"]},
    )
    matrix = qb.quantize("a.csv")
    assert (
        matrix.bins().tolist() == by_tool("a.csv").bins().tolist() == [[0, 1, 1], [0, -1, 0], [1, 0, -1], [-1, -1, 2]]
    )
    assert (matrix.cuts.names, matrix.cuts.categorical) == (("town", "score", "day"), [0])


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz"])
def test_the_header_shows_the_delimiter(name, delimiter):
    text = "a,b\n2,x\n1,y\n".replace(",", delimiter).encode()
    Path(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    assert qb.quantize(name).bins().tolist() == [[1, 0], [0, 1]]


def test_messages_advise_pythons_arguments():
    Path("a.csv").write_text("1,oak\n3,elm\n")
    with pytest.raises(qb.DataError, match="`header = False`"):
        qb.quantize("a.csv")
    with pytest.raises(qb.UsageError, match="`label`: a.csv has no column"):
        qb.quantize("a.csv", header=False, label="y")
    with pytest.warns(UserWarning, match='"no" = 0'):
        write_csv("b.csv", x=["1", "2"], y=["yes", "no"])
        qb.quantize("b.csv", label="y")


def test_bad_options_for_files_are_refused():
    write_csv("a.csv", x=["1", "2"], y=["0", "1"])
    for options in ({"decimal": ",,"}, {"header": "yes"}, {"skip_rows": -1}, {"ignore": [True, False]}):
        with pytest.raises(qb.UsageError, match=next(iter(options))):
            qb.quantize("a.csv", **options)
    with pytest.raises(TypeError, match="max_bins"):
        qb.quantize("a.csv", max_bins=3)
    with pytest.raises(qb.UsageError, match="`decimal` says how to read files"):
        qb.quantize([[1.0]], decimal=",")


def test_text_is_parsed_once_unless_memory_is_limited(monkeypatch):
    rows = np.random.default_rng(0).integers(0, 50, (5000, 3))
    pd.DataFrame(rows, columns=["a", "b", "y"]).to_csv("table.csv.gz", index=False)
    opened, text_chunks = [], qb._decoders.text_chunks
    monkeypatch.setattr(qb._decoders, "text_chunks", lambda *file: opened.append(file) or text_chunks(*file))

    def times_opened(**arguments):
        opened.clear()
        matrix = qb.quantize("table.csv.gz", label="y", **arguments)
        assert np.array_equal(matrix.bins(), rows[:, :2])
        assert np.array_equal(matrix.label, rows[:, 2])
        return len(opened)

    assert times_opened() < times_opened(memory="1G")


def test_files_mix_with_frames_and_arrays():
    write_csv("a.csv", code=["7", "3"], x=["1", "2"], margin=["0.5", "-1"])
    frame = pd.DataFrame({"x": [3], "margin": [2.0], "code": [5]})
    for parts in (["a.csv", frame, "a.csv"], [frame, "a.csv", "a.csv"]):
        matrix = qb.quantize(parts, label=np.arange(5), base_margin="margin", categorical="code")
        assert matrix.cuts["code"].values.tolist() == [3, 5, 7]
        assert sorted(matrix.base_margin) == [-1, -1, 0.5, 0.5, 2]
        assert matrix.label.tolist() == [0, 1, 2, 3, 4]


def test_a_label_of_text_in_files_and_frames_needs_its_classes():
    write_csv("a.csv", x=["1"], y=["yes"])
    parts = ["a.csv", pd.DataFrame({"x": [2], "y": ["no"]})]
    with pytest.raises(qb.DataError, match="`classes`"), pytest.warns(UserWarning, match="numbered"):
        qb.quantize(parts, label="y")
    train = qb.quantize(parts, label="y", classes=["no", "yes"])
    assert train.label.tolist() == [1, 0]
    assert qb.quantize("a.csv", ref=train).label.tolist() == [1]


def test_scoring_reads_no_label():
    Path("a.csv").write_text("1,5,50\n0,7,70\n")
    Path("b.csv").write_text(",7,50\n,5,70\n")
    Path("c.csv").write_text("7,50\n5,70\n")
    cuts = qb.quantize("a.csv", label="0").cuts
    assert cuts.transform("b.csv").tolist() == cuts.transform("c.csv").tolist() == [[1, 0], [0, 1]]


def test_kept_cells_stay_as_typed(by_tool):
    kept = {"zip": ["007", "7", ""], "country": ["NA", "FR", "null"], "price": ["1.50", "2", "1e3"]}
    write_csv("a.csv", row=["3", "-4", "5"], **kept, y=["0", "1", "1"], x=["2", "1", "3"])
    expected = {name: [cell or None for cell in cells] for name, cells in kept.items()}
    expected |= {"row": [3, -4, 5], "y": [0, 1, 1]}
    train = by_tool("a.csv", "--label", "y", "--keep", ",".join(expected))
    for matrix in (train, *(qb.quantize("a.csv", label="y", keep=list(expected), ref=ref) for ref in (None, train))):
        assert {name: cells.tolist() for name, cells in matrix.kept.items()} == expected
        assert matrix.bins().tolist() == [[1], [0], [2]]


def test_a_reference_brings_its_index_base(tool, by_tool):
    Path("a.svm").write_text("1 1:3 2:30\n0 1:4 3:7\n1 2:40\n")
    Path("b.svm").write_text("1 1:4 2:30\n0 2:45\n")
    train = by_tool("a.svm", "--index-base", "1")
    right = by_tool("b.svm", "--ref", "a.svm.qbin").bins()
    assert right.tolist() == [[1, 0, -1], [-1, 1, -1]]
    assert np.array_equal(qb.quantize("b.svm", ref=train).bins(), right)
    assert np.array_equal(train.cuts.transform("b.svm"), right)
    tool("sketch", "a.svm", "--index-base", "1", "-o", "a.qsk")
    cuts = qb.Sketch.from_bytes(Path("a.qsk").read_bytes()).push("b.svm").cuts()
    assert [own.present for own in cuts] == [3, 4, 1]


def test_a_parquet_page_that_fails_its_checksum_is_refused():
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5]})
    frame.to_parquet("a.parquet", compression=None, use_dictionary=False, write_page_checksum=True)
    assert qb.quantize("a.parquet").shape == (3, 1)
    Path("a.parquet").write_bytes(Path("a.parquet").read_bytes().replace(np.float64(2.5).tobytes(), bytes(8)))
    with pytest.raises(qb.FormatError, match="checksum"):
        qb.quantize("a.parquet")


@pytest.mark.parametrize(
    "times",
    [
        np.array([10**18 + 3, 10**18 + 1, -(2**63), 10**18 + 2], "M8[ns]"),
        np.array(["9999", "0001", "NaT", "2020"], "M8[us]"),
    ],
)
def test_int96_times_keep_their_nanoseconds_and_their_far_dates(by_tool, times):
    pd.DataFrame({"t": times}).to_parquet("a.parquet", use_deprecated_int96_timestamps=True)
    ours = qb.quantize("a.parquet")
    assert ours.bins().ravel().tolist() == [2, 0, -1, 1]
    assert ours.cuts == by_tool("a.parquet").cuts
    assert ours.cuts[0].time == "instant"
