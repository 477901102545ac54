"""What earlier releases stored. Release 0.2.0, the first with Python, pickled these from `FRAME`."""

import pickle
from pathlib import Path

import pandas as pd
import pytest
import scipy.sparse

import quantbin as qb

FIXTURES = Path(__file__).parents[1] / "store" / "fixtures"
FRAME = pd.DataFrame(
    {
        "x": [0.7, -1, 0.1, 0.3],
        "town": ["Rye", "Ely", "Rye", "Ayr"],
        "day": pd.to_datetime(["2024-01-03", "2024-01-01", None, "2024-01-02"]),
        "desk": [30, 7, 7, 11],
    }
)
SETTINGS = {"categorical": "desk", "columns": {"x": {"missing": [-1]}, "town": {"max_categories": 2}}}
BINS = [[2, 0, 2, 2], [-1, 1, 0, 0], [0, 0, -1, 0], [1, 1, 1, 1]]


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_pickles_open_whole():
    pickled = pickle.loads((FIXTURES / "objects.pickle").read_bytes())
    assert pickled["cuts"].transform(FRAME).tolist() == BINS
    assert [own.time for own in pickled["cuts"]] == [None, None, "instant", None] and pickled["cuts"]["town"].pooled
    assert pickled["sketch"].rows == 4
    for older in (pickled["cuts"], pickle.loads(pickle.dumps(pickled["cuts"])), pickled["sketch"].cuts()):
        assert older.encode(FRAME)[:, 3].tolist() == [2, 0, 0, 1]  # Their models know a category by its position.
    for sketch in (pickled["sketch"], pickled["empty sketch"]):
        merged = sketch.push(FRAME).merge(qb.Sketch(**SETTINGS).push(FRAME))
        assert merged.cuts().transform(FRAME).tolist() == BINS
    binner = pickled["binner"]
    assert binner.transform(FRAME[["x"]]).ravel().tolist() == [1, 0, 0, 1]
    assert binner.partial_fit(FRAME[["x"]]).cuts_[0].present == 8
    assert binner.set_params(encode="onehot-dense").transform(FRAME[["x"]])[:, 1].tolist() == [1, 0, 0, 1]
    with pytest.raises(TypeError, match="dense data is required"):  # Its cuts would take absent cells as missing.
        binner.transform(scipy.sparse.csr_array(FRAME[["x"]]))


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_xgboost_refuses_a_validation_set_with_other_codes_than_its_stored_cuts():
    older = pickle.loads((FIXTURES / "objects.pickle").read_bytes())["cuts"].select("desk")
    newer = qb.quantize(FRAME[["desk"]], categorical="desk")
    assert older.transform(FRAME).tolist() == newer.bins().tolist()
    with pytest.raises(qb.UsageError, match="other cuts"):
        qb.xgboost.matrix(newer, ref=older)


def test_stored_cuts_remember_how_their_file_was_read(tmp_path):
    (tmp_path / "a.csv").write_text("Sales\ny;id;x\nyes;7;2,5\nno;8;n.d.\nno;9;1,5\n")
    matrix = qb.quantize(tmp_path / "a.csv", ref=FIXTURES / "reading.qbin")
    assert matrix.bins().tolist() == [[1], [-1], [0]] and matrix.label.tolist() == [0, 1, 1]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.qbin")), ids=lambda path: path.name)
def test_a_stored_matrix_opens_and_its_cuts_pickle(path):
    matrix = qb.open(path)
    assert matrix.bins().shape == matrix.shape and (matrix.bins()[:, 0] < matrix.cuts[0].bins).all()
    assert pickle.loads(pickle.dumps(matrix.cuts)) == matrix.cuts


def test_a_stored_folder_opens_whole():
    whole = qb.open(FIXTURES / "folder")
    assert whole.bins().ravel().tolist() == [2, 0, 1, 0] and whole.kept["id"].tolist() == [10, 11, 12, 13]
    assert (whole.classes, whole.label.tolist(), whole.group_sizes.tolist()) == (("a", "b"), [1, 0, 0, 1], [3, 1])
    assert qb.open(FIXTURES / "folder", part=1, parts=2).kept["id"].tolist() == [13]
