"""A matrix is saved, sliced and joined with no second binning, in memory and on disk."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import quantbin as qb

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 30_000


def draw(form, paged):
    random = np.random.default_rng(7)
    roles = {
        "label": random.choice(["no", "yes", "maybe"], ROWS),
        "weight": random.random(ROWS),
        "group": np.arange(ROWS) // 7,
        "base_margin": random.random((ROWS, 3)),
    }
    if form == "frame":
        columns = {
            "x": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(size=ROWS)),
            "town": random.choice(["Ayr", "Ely", "Rye"], ROWS),
            "day": random.integers(0, 900, ROWS).astype("M8[D]").astype("M8[s]"),
            "visits": random.poisson(3, ROWS),
        }
        table = pd.DataFrame(columns)
    else:
        table = scipy.sparse.random(ROWS, 60, 0.03, "csr", rng=random, data_rvs=lambda size: random.normal(size=size))
        table.data[::50] = np.nan
    whole = qb.quantize(table, absent="zero" if form == "zero" else "missing", max_bin=20, **roles)
    if paged and form == "frame":
        table = table.assign(id=np.arange(ROWS), note=[None if row % 5 else f"n{row}" for row in range(ROWS)])
        roles["keep"] = ["id", "note"]
    return qb.quantize(table, ref=whole, memory="3M", threads=1, **roles) if paged else whole


@pytest.fixture(scope="module", params=[(form, paged) for form in ("frame", "missing", "zero") for paged in (0, 1)])
def matrix(request):
    return draw(*request.param)


def assert_rows(found, matrix, rows=slice(None), features=slice(None)):
    assert np.array_equal(found.bins(), matrix.bins()[rows][:, features])
    for role in ("label", "weight", "base_margin"):
        assert np.array_equal(getattr(found, role), getattr(matrix, role)[rows])
    assert found.classes == matrix.classes == ("maybe", "no", "yes")
    assert {name: own.tolist() for name, own in found.kept.items()} == {
        name: own[rows].tolist() for name, own in matrix.kept.items()
    }


def test_a_matrix_is_saved_and_pickled_whole(matrix, tmp_path):
    matrix.save(tmp_path / "a.qbin")
    qb.open(tmp_path / "a.qbin").save(tmp_path / "a.qbin")
    for copy in (qb.open(tmp_path / "a.qbin"), pickle.loads(pickle.dumps(matrix))):
        assert_rows(copy, matrix)
        assert copy.cuts == matrix.cuts and np.array_equal(copy.group_sizes, matrix.group_sizes)


def test_rows_are_taken_in_any_order(matrix):
    random = np.random.default_rng(0)
    for rows in (random.integers(-ROWS, ROWS, ROWS + 9), random.random(ROWS) < 0.3, slice(None, 20, -3), [5]):
        assert_rows(matrix.take(rows), matrix, rows)
    assert matrix.take([0, 1, 7, 8, 9, 2]).group_sizes.tolist() == [2, 3, 1]
    assert matrix.take([]).shape == (0, matrix.shape[1])
    for rows in ([ROWS], [-ROWS - 1], [0.5], [[0]], [True]):
        with pytest.raises(qb.UsageError, match="row"):
            matrix.take(rows)


def test_features_are_selected_in_any_order(matrix):
    for features in ([3, 0, 2], [1], list(range(matrix.shape[1]))[::-1]):
        selected = matrix.select(features)
        assert_rows(selected, matrix, features=features)
        assert selected.cuts == matrix.cuts.select(features)
        assert [own.time for own in selected.cuts] == [matrix.cuts[at].time for at in features]
    for features, fault in [([], "no feature"), ([1, 1], "twice"), ([99], "no column 99")]:
        with pytest.raises(qb.UsageError, match=fault):
            matrix.select(features)


def test_parts_join_into_the_whole(matrix):
    joined = qb.concat([matrix.take(slice(10_000)), matrix.take(slice(10_000, None))])
    assert_rows(joined, matrix)
    assert np.array_equal(joined.group_sizes, matrix.group_sizes)
    with pytest.raises(qb.UsageError, match="other cuts"):
        qb.concat([matrix.select([0]), matrix.select([3])])
    with pytest.raises(qb.DataError, match="a weight"):
        qb.concat([matrix, matrix.replace(weight=None)])
    with pytest.raises(qb.DataError, match="classes"):
        qb.concat([matrix, matrix.replace(label=matrix.label)])


def test_roles_are_replaced_or_removed(matrix):
    other = matrix.replace(label=np.arange(ROWS), base_margin=None, group=np.arange(ROWS) // 10_000)
    assert np.array_equal(other.label, np.arange(ROWS)) and other.classes is None and other.base_margin is None
    assert np.array_equal(other.weight, matrix.weight) and other.group_sizes.tolist() == [10_000] * 3
    assert np.array_equal(other.bins(), matrix.bins())
    assert matrix.replace(weight=None).classes == matrix.classes
    assert set(matrix.replace(label=["yes"] * ROWS).label) == {2}
    for faulty in ({"label": [1, 2]}, {"weight": np.full(ROWS, -1)}):
        with pytest.raises(qb.DataError):
            matrix.replace(**faulty)
    with pytest.raises(qb.UsageError, match="give that label too"):
        matrix.replace(classes=["yes", "no"])
    with pytest.raises(qb.DataError, match="masked in row 1"):
        matrix.take(np.ma.array([0, 1], mask=[False, True]))


@pytest.mark.parametrize("memory", [None, "8M"])
@pytest.mark.parametrize("header", [True, False])
def test_a_reference_ignores_the_columns_of_replaced_roles(header, memory, tmp_path):
    frame = pd.DataFrame({"y": ["no", "yes"] * 5, "x": np.arange(10.0), "w": 2.0, "m": 0.5})
    frame.to_csv(path := tmp_path / "a.csv", index=False, header=header)
    y, _, w, m = frame.columns if header else "0123"
    first = qb.quantize(path, label=y, weight=w, base_margin=m, classes=["no", "yes"], header=header, memory=memory)
    replaced = first.replace(label=["up", "down"] * 5, classes=["down", "up"], weight=None)
    replaced.save(tmp_path / "a.qbin")
    for ref in (replaced, replaced.cuts, replaced.take([0]), qb.concat([replaced] * 2), tmp_path / "a.qbin"):
        valid = qb.quantize(path, ref=ref)
        assert valid.label is None and valid.weight is None and set(valid.base_margin) == {0.5}
        assert np.array_equal(valid.bins(), first.bins())
        assert qb.quantize(path, ref=ref, label=["up"] * 10).label.tolist() == [1] * 10
    assert qb.quantize(path, ref=first).classes == ("no", "yes")
    numbered = first.replace(label=np.arange(10))
    assert qb.quantize(path, ref=numbered, label=w).label.tolist() == [2] * 10
    assert pickle.loads(pickle.dumps(numbered)).classes is None


def test_folds_hold_out_each_group_once(matrix):
    numbered = matrix.replace(label=np.arange(ROWS))
    folds = numbered.folds(3, seed=1)
    held_out = [test.label.astype(int) for _, test in folds]
    assert np.array_equal(np.sort(np.concatenate(held_out)), np.arange(ROWS)) and len(folds) == 3
    train, test = folds[-1]
    assert set(train.label // 7).isdisjoint(test.label // 7) and train.shape[0] + test.shape[0] == ROWS
    assert np.array_equal(test.bins(), matrix.bins()[held_out[2]])
    assert not np.array_equal(numbered.folds(3, seed=2)[0][1].label[:99], held_out[0][:99])
    with pytest.raises(qb.UsageError, match="folds"):
        matrix.folds(ROWS)


def test_a_histogram_sums_by_bin(matrix):
    bins, gradients = matrix.bins(), np.arange(ROWS) % 11 - 3.0
    for rows, hessians in [(None, None), (np.arange(ROWS)[::-3], np.arange(ROWS) / 4)]:
        sums = matrix.histogram(gradients, hessians, rows)
        listed = slice(None) if rows is None else rows
        values = np.column_stack([gradients, np.ones(ROWS) if hessians is None else hessians])[listed]
        assert np.array_equal(sums.total, values.sum(axis=0))
        for at, own in enumerate(sums):
            right = np.zeros((matrix.cuts[at].bins + 1, 2))
            np.add.at(right, bins[listed, at], values)
            assert np.array_equal(own, right)
    with pytest.raises(qb.DataError, match="gradients"):
        matrix.histogram([1.0])


@pytest.mark.parametrize("columns", [["town", "x"], ["town", "desk", "x"]])
def test_drift_still_sees_what_lay_outside_the_cuts(columns, tmp_path):
    old = qb.quantize(pd.DataFrame({"town": list("ab"), "desk": list("pq"), "x": [1.0, 2]})[columns])
    new = qb.quantize(pd.DataFrame({"town": list("acc"), "desk": list("pqr"), "x": [0.0, 1, 9]})[columns], ref=old)
    new.save(tmp_path / "new.qbin")
    for held in (new, qb.open(tmp_path / "new.qbin")):
        both = qb.concat([held, held]).select(["x", "town"])
        x, town = qb.compare(old.select(["x", "town"]), both)
        assert (both.unseen, town.unseen, x.below, x.above) == (4, 4, 2, 2)


def test_selected_cuts_remember_how_their_features_were_read(tmp_path):
    (tmp_path / "a.csv").write_text("y;desk;x;z\nno;7;2,5;1\nyes;8;n.d.;2\nno;9;1,5;3\n")
    settings = {"label": "y", "decimal": ",", "missing": "n.d.", "categorical": "desk", "classes": ["no", "yes"]}
    matrix = qb.quantize(tmp_path / "a.csv", columns={"z": {"max_bin": 2}}, **settings)
    again = qb.quantize(tmp_path / "a.csv", ref=matrix.cuts.select(["z", "x"]))
    assert np.array_equal(again.bins(), matrix.bins()[:, [2, 1]]) and again.label.tolist() == [0, 1, 0]

    (tmp_path / "b.csv").write_text("1,5,30\n0,6,10\n1,7,20\n")
    (tmp_path / "c.csv").write_text("30\n10\n20\n")
    cuts = qb.quantize(tmp_path / "b.csv", label=0, header=False).cuts.select([1])
    assert cuts.transform(tmp_path / "c.csv").ravel().tolist() == [2, 0, 1]
    with pytest.raises((qb.DataError, qb.UsageError)):
        cuts.transform(tmp_path / "b.csv")


@pytest.mark.parametrize("absent", ["missing", "zero"])
def test_sparse_rows_keep_their_pattern(absent):
    rows = scipy.sparse.random(500, 30, 0.1, "csr", rng=0)
    rows.data[::9] = np.nan
    cuts = qb.quantize(rows, absent=absent, max_bin=8).cuts
    for table in (rows, rows.tocsc(), [rows[:200], rows[200:]]):
        bins = cuts.transform(table, sparse=True)
        assert np.array_equal(bins.indptr, rows.indptr) and np.array_equal(bins.indices, rows.indices)
        assert np.array_equal(bins.data, cuts.transform(rows)[rows.tocoo().coords]) and bins.dtype == np.int8
    with pytest.raises(qb.UsageError, match="dense"):
        cuts.transform(rows.toarray(), sparse=True)
