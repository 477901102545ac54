"""Drift, against NumPy and through the tool."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import quantbin as qb

FIXTURES = Path(__file__).parents[1] / "store" / "fixtures"


def index(p, q):
    p, q = np.asarray(p) / np.sum(p), np.asarray(q) / np.sum(q)
    return ((q - p) * np.log(q / p)).sum()


@pytest.mark.parametrize(("groups", "count"), [(None, 10), (4, 4), (0, 200)])
def test_the_index_is_over_the_references_quantiles(groups, count):
    random = np.random.default_rng(1)
    before, now = random.permutation(np.arange(6000) // 30), random.binomial(199, random.beta(1, 1.3, 20_000))
    (drift,) = qb.compare(qb.quantize(before[:, None]), now[:, None], groups=groups)
    edges = np.linspace(0, 200, count + 1)
    assert drift.psi == pytest.approx(index(np.histogram(before, edges)[0], np.histogram(now, edges)[0]))
    assert np.array_equal(drift.counts, np.bincount(now, minlength=200))


def test_categories_are_the_nine_heaviest_and_the_rest():
    random = np.random.default_rng(2)
    before, now = (pd.Series(random.zipf(power, 20_000) % 30).map("c{}".format) for power in (1.5, 1.7))
    heavy = before.value_counts().index[:9]
    p, q = (column.where(column.isin(heavy), "rest").value_counts().sort_index() for column in (before, now))
    assert qb.compare(qb.quantize(before.to_frame("c")), now.to_frame("c"))[0].psi == pytest.approx(index(p, q))


def test_drift_is_neither_invented_nor_missed():
    random = np.random.default_rng(3)
    train = qb.quantize(random.normal(size=(20_000, 5)), max_bin=255)
    assert max(drift.psi for drift in qb.compare(train, random.normal(size=(2000, 5)))) < 0.02
    (drift,) = qb.compare(qb.quantize(np.zeros((500, 1))), np.arange(10, 510)[:, None])
    assert drift.psi > 5 and (drift.below, drift.above, drift.reference_above) == (0, 500, 0)
    decimals = np.repeat([[0.1, 0.7], [0.3, 0.9]], 500, axis=0)
    for before, now in [(decimals, decimals.astype("f4")), (decimals.astype("f4"), decimals)]:
        assert [drift.psi for drift in qb.compare(qb.quantize(before), now)] == [0, 0]
    ones = qb.quantize(scipy.sparse.csr_matrix(np.ones((100, 1))), absent="zero")
    assert qb.compare(ones, scipy.sparse.csr_matrix(np.arange(100.0)[:, None] % 2))[0].below == 50


def test_rows_matrices_files_and_the_tool_agree(table, tmp_path):
    table = table.assign(kind=np.where(table.member, "a", "b"))[["level", "income", "region", "kind"]]
    later = table[:2000].assign(
        level=table.level * 2, region=table.region.replace("east", "far east"), kind=table.kind.replace("a", "c")
    )
    later.to_parquet(tmp_path / "later.parquet")
    train = qb.quantize(table, path=tmp_path / "train.qbin")
    qb.quantize(later, ref=train, path=tmp_path / "later.qbin")
    command = [os.environ["QUANTBIN_TOOL"], "compare", "train.qbin", "later.parquet", "--json", "--groups", "7"]
    printed = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)["features"]
    level, _, region, kind = printed
    assert level["below"] == (later.level < table.level.min()).sum() > 0
    assert level["above"] == (later.level > table.level.max()).sum() > 0
    assert (region["unseen"], region["missing"]) == ((later.region == "far east").sum(), later.region.isna().sum())
    assert kind["unseen"] == (later.kind == "c").sum()
    for data in (later, qb.quantize(later, ref=train), tmp_path / "later.qbin"):
        drifts = qb.compare(train, data, groups=7)
        assert [{name: np.asarray(value).tolist() for name, value in vars(own).items()} for own in drifts] == printed


def test_a_file_without_counts_beyond_the_range_says_so():
    with pytest.warns(match="earlier release, which did not record values beyond the range"):
        drifts = qb.compare(FIXTURES / "settings.qbin", FIXTURES / "settings.qbin")
    assert [(drift.psi, drift.above) for drift in drifts] == [(0, None)] * 5


@pytest.mark.parametrize("groups", [-1, 2.5, "ten"])
def test_bad_groups_are_refused(groups):
    with pytest.raises(qb.UsageError, match="groups is"):
        qb.compare(qb.quantize([[1], [2]]), [[1]], groups=groups)


@pytest.mark.parametrize("absent", ["missing", "zero"])
def test_a_list_of_sparse_batches_counts_every_cell_outside_the_range(absent):
    chance = np.random.default_rng(11)
    reference = qb.quantize(chance.integers(3, 8, (400, 30)).astype("f4"), absent=absent)
    dense = (chance.integers(1, 10, (9000, 30)) * (chance.random((9000, 30)) < 0.3)).astype("f4")
    dense[chance.random(dense.shape) < 0.02] = np.nan
    rows = scipy.sparse.csr_array(dense)
    counted = dense if absent == "zero" else np.where(dense == 0, np.nan, dense)
    parts = [rows[:5], rows[5:4000], rows[4000:]]
    for data in (parts, qb.quantize(parts, ref=reference, threads=3)):
        drifts = qb.compare(reference, data)
        assert [own.below for own in drifts] == (counted < 3).sum(0).tolist()
        assert [own.above for own in drifts] == (counted > 7).sum(0).tolist()
