"""Tables with very many columns, categories or settings. A cost that grew with their square would take minutes here."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from interfaces import every_way

import quantbin as qb

WIDTH = 20_000
NAMES = [f"c{at}" for at in range(WIDTH)]
ROWS = np.arange(3)[:, None] * np.where(np.arange(WIDTH) % 2, 1, -1)
BINS = np.where(ROWS[1] > 0, ROWS, ROWS + 2)


def test_reordered_and_extra_columns():
    frame = pd.DataFrame(ROWS, columns=NAMES)
    qb.quantize(frame, path="a.qbin")
    other = frame[NAMES[::-1]].assign(extra=0)
    for name, quantize in every_way({"b.feather": other}, "b.feather").items():
        assert np.array_equal(quantize(ref="a.qbin").bins(), BINS), name


def test_a_setting_for_each_column():
    columns = {name: {"max_bin": 2} for name in NAMES}
    for name, quantize in every_way({"a.feather": pd.DataFrame(ROWS, columns=NAMES)}, "a.feather").items():
        assert np.array_equal(quantize(columns=columns).bins(), BINS > 0), name


def test_a_large_dictionary_in_slices():
    words = [f"w{at:06}" for at in range(100_000)]
    frame = pd.DataFrame({"c": pd.Categorical(words, words[::-1])})
    for form in (frame, pa.table(frame)):
        slices = [form[at : at + 1000] for at in range(0, len(words), 1000)]
        assert np.array_equal(qb.quantize(slices).bins().ravel(), np.arange(len(words)))
    ordered = frame.c.cat.as_ordered()
    slices = [ordered[at : at + 1000] for at in range(0, len(words), 1000)]
    assert np.array_equal(qb.quantize([part.to_frame() for part in slices]).bins().ravel(), np.arange(len(words))[::-1])
    with pytest.raises(qb.DataError, match="do not agree"):
        qb.quantize([slices[0].to_frame(), slices[1].cat.reorder_categories(words).to_frame()])


def test_many_special_values():
    special = np.arange(10_000.0)
    matrix = qb.quantize(special, columns={0: {"max_bin": 30_000, "special": special}})
    assert len(np.unique(matrix.bins())) == len(special)


def test_a_million_kept_integers():
    ids = np.arange(1_000_000)[::-1]
    kept = qb.quantize({"x": ids % 3, "id": ids}, keep="id").kept["id"]
    assert kept.dtype == np.int64 and np.array_equal(kept, ids)
