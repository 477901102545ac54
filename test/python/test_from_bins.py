"""From bins alone, each trainer grows the model that it grows on raw rows under our cuts."""

import gc
import tempfile

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb

import quantbin as qb

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 20_003
CASES = ["dense", "missing", "categorical", "sparse", "weighted", "ranking", "multiclass"]
QUIET = {"verbose": -1, "num_threads": 1}
CATBOOST = {"iterations": 4, "depth": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def draw(case):
    """A table and its roles. Each of its few values has a bin, so that every trainer's own bins are ours."""
    random = np.random.default_rng(CASES.index(case))
    cells = random.integers(1, 40, (ROWS, 12)).astype(np.float32) * random.choice([-1, 1], (ROWS, 12))
    cells[random.random(cells.shape) < {"missing": 0.1, "sparse": 0.9}.get(case, 0)] = np.nan
    signal = np.nan_to_num(cells, nan=50) @ random.normal(size=12) / 50 + random.normal(size=ROWS)
    table, roles = cells, {"label": signal}
    if case == "sparse":
        table = scipy.sparse.csr_matrix(np.nan_to_num(cells))
    if case == "categorical":
        towns, desks = random.integers(0, 9, ROWS), random.integers(1, 4, ROWS) * 10
        table = pd.DataFrame(cells).add_prefix("x")
        table = table.assign(town=pd.Categorical.from_codes(towns, list("abcdefghi")), desk=pd.Categorical(desks))
        roles["label"] = signal + 3 * np.sin(towns * desks)
    if case == "weighted":
        roles |= {"weight": random.integers(1, 9, ROWS) / 4, "base_margin": random.integers(-8, 8, ROWS) / 8}
    if case in ("ranking", "multiclass"):
        roles["label"] = np.digitize(signal, [-1, 1])
    if case == "ranking":
        roles["group"] = np.arange(ROWS) // 11
    return table, roles


def quantized(table, roles, paged, **settings):
    whole = qb.quantize(table, max_bin=100, **roles, **settings)
    return qb.quantize(table, ref=whole, memory="2M", threads=1, **roles) if paged else whole


def assert_same(found, right):
    assert np.ptp(right) > 0
    np.testing.assert_allclose(found, right, rtol=0, atol=1e-5)


@pytest.mark.parametrize("paged", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_xgboost(case, paged):
    table, roles = draw(case)
    matrix = quantized(table, roles, paged)
    objectives = {"ranking": {"objective": "rank:ndcg"}, "multiclass": {"objective": "multi:softprob", "num_class": 3}}
    parameters = {"max_bin": 100, "max_depth": 4, "nthread": 1} | objectives.get(case, {})
    raw = qb.xgboost.matrix(table, ref=matrix, **{role.replace("group", "qid"): own for role, own in roles.items()})
    right = xgb.train(parameters, raw, 4).predict(raw)
    margins = {"base_margin": roles["base_margin"]} if case == "weighted" else {}
    for bridge in (qb.xgboost.matrix, qb.xgboost.external_matrix):
        train = bridge(matrix, nthread=1)
        valid, scores = bridge(matrix.take(slice(999)), ref=train), {}
        booster = xgb.train(parameters, train, 4, evals=[(valid, "valid")], evals_result=scores, verbose_eval=False)
        assert_same(booster.predict(train), right)
        assert_same(booster.predict(valid), right[:999])
        assert_same(booster.inplace_predict(table, **margins), right)
        assert_same(qb.Model(booster, train).predict(table, **margins), right)


@pytest.mark.parametrize("case", ["dense", "missing"])
def test_xgboosts_cache_gets_our_pages_and_is_removed(case, monkeypatch, tmp_path):
    rows = draw(case)[0] + np.random.default_rng(0).random((ROWS, 12), np.float32)
    matrix = qb.quantize(rows, max_bin=1000, memory="8M", threads=1)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ours, theirs = qb.xgboost.external_matrix(matrix), qb.xgboost.matrix(rows, ref=matrix)
    assert ours.num_nonmissing() < theirs.num_nonmissing() / 5  # XGBoost has read only the placeholders.
    for own in (ours, theirs):
        own.set_label(np.nansum(rows, axis=1))
    scores = [xgb.train({"max_bin": 1000, "nthread": 1}, own, 2).predict(own) for own in (ours, theirs)]
    np.testing.assert_allclose(*scores, atol=1e-3)
    del ours
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_an_xgboost_with_another_cache_is_refused(monkeypatch):
    def fill_and_differ(matrix, path, *layout, fill=qb._core.fill_xgboost_cache):
        fill(matrix, path, *layout)
        with open(path, "ab") as cache:
            cache.write(bytes(8))

    monkeypatch.setattr(qb._core, "fill_xgboost_cache", fill_and_differ)
    monkeypatch.setattr(qb.xgboost, "_has_known_cache", qb.xgboost._has_known_cache.__wrapped__)
    with pytest.raises(qb.FormatError, match="use quantbin.xgboost.matrix"):
        qb.xgboost.external_matrix(qb.quantize(np.eye(9)))


def test_xgboost_takes_weights_of_groups_and_refuses_what_it_lacks():
    rows = scipy.sparse.csr_matrix(np.array([[0, 1], [-1, 0], [2, 0]] * 50, float))
    for settings, cause in [
        ({"absent": "zero"}, "absent cell as missing"),
        ({"categorical": 0}, "'f0' for their codes"),
    ]:
        misread = qb.quantize(rows, **settings)
        for data, arguments in [(misread, {}), (rows, {"ref": misread})]:
            with pytest.raises(qb.UsageError, match=cause):
                qb.xgboost.matrix(data, **arguments)
        train = qb.xgboost.matrix(misread, [0, 1, 2] * 50, encoded=True)
        assert_same(qb.Model(xgb.train({"eta": 1, "lambda": 0}, train, 2), train).predict(rows[:3]), [0, 1, 2])
    matrix = qb.quantize(rows, label=[0, 1, 2] * 50)
    train = qb.xgboost.matrix(matrix)
    booster = xgb.train({"eta": 1, "lambda": 0}, train, 2)
    assert_same(qb.Model(booster, matrix).predict(rows[:3]), [0, 1, 2])
    ranked = matrix.replace(group=np.arange(150) // 75, weight=[1] * 75 + [3] * 75)
    assert qb.xgboost.matrix(ranked, ref=train).get_weight().tolist() == [1, 3]
    with pytest.raises(qb.DataError, match="one weight for each ranking group"):
        qb.xgboost.matrix(ranked.replace(weight=np.arange(150)))
    with pytest.raises(qb.UsageError, match="other cuts"):
        qb.xgboost.matrix(matrix, ref=qb.quantize(np.eye(2)))


def test_bins_that_float32_merges_are_trained_as_their_values_are_scored():
    rows = (10**8 + np.arange(900) % 9).reshape(-1, 1)
    matrix = qb.quantize(rows, label=np.arange(900) % 9)
    right = np.where(rows[:, 0].astype(np.float32) == 1e8, 2, 6.5)  # The mean label of each float32.
    with pytest.warns(UserWarning, match="reads float32"):
        train, pool = qb.xgboost.matrix(matrix), qb.catboost.pool(matrix)
    booster = xgb.train({"eta": 1, "lambda": 0}, train, 1)
    assert np.allclose(qb.Model(booster, matrix).predict(rows), right)
    plain = {"learning_rate": 1, "l2_leaf_reg": 0, "bootstrap_type": "No"}
    model = catboost.CatBoost(CATBOOST | plain).fit(pool)
    assert np.allclose(qb.Model(model, matrix).predict(rows), right)


def test_catboost_scores_fractions_as_unseen_and_sparse_categories_of_any_size():
    cells = np.array([[-3.0, 1], [5, 1], [0, 2]] * 200)
    for table in (cells, scipy.sparse.csr_matrix(cells)):
        matrix = qb.quantize(table, label=[0, 9, 4] * 200, categorical=[0])
        pool = qb.catboost.pool(matrix)
        booster = catboost.CatBoost(CATBOOST | {"one_hot_max_size": 9}).fit(pool, eval_set=pool, use_best_model=False)
        assert_same(qb.Model(booster, matrix).predict(table), booster.get_test_eval())
        assert np.ptp(qb.Model(booster, matrix).predict([[1.5, 1], [77, 1]])) == 0


@pytest.mark.parametrize("paged", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_catboost(case, paged, tool, tmp_path):
    table, roles = draw(case)
    matrix = quantized(table, roles, paged)
    settings = CATBOOST | {"loss_function": {"ranking": "YetiRank", "multiclass": "MultiClass"}.get(case, "RMSE")}
    rows = np.where(table.toarray() == 0, np.nan, table.toarray()) if case == "sparse" else table
    names = {"group": "group_id", "base_margin": "baseline"}
    raw = catboost.Pool(rows, cat_features=matrix.cuts.categorical, **{names.get(k, k): v for k, v in roles.items()})
    with open(tmp_path / "borders.tsv", "w") as borders:
        for at in range(12):
            cuts = np.nextafter(matrix.cuts[at].values.astype("f4"), -np.inf)
            borders.writelines(f"{at}\t{float(border)!r}\tMin\n" for border in [np.finfo("f4").min, *cuts])
    raw.quantize(input_borders=str(tmp_path / "borders.tsv"))
    right = catboost.CatBoost(settings).fit(raw).predict(rows)
    pool = qb.catboost.pool(matrix)
    if paged:
        matrix.save(tmp_path / "a.qbin")
        tool("export", "a.qbin", "--to", "catboost-pool", "-o", "a.pool")
        pool = catboost.Pool(f"quantized://{tmp_path / 'a.pool'}")
    model = catboost.CatBoost(settings).fit(pool)
    assert_same(model.predict(rows), right)
    assert_same(qb.Model(model, matrix).predict(table), right)


def test_catboost_knows_categories_of_any_length():
    words = ["é" * (size // 2) + "z" * (size % 2) for size in range(1, 70)] + ["", "ab" * 64, "abc" * 43, "xyz" * 99]
    frame = pd.DataFrame({"word": words * 20})
    matrix = qb.quantize(frame, label=np.arange(len(frame)) % len(words))
    model = catboost.CatBoostRegressor(**CATBOOST | {"iterations": 60, "learning_rate": 1, "one_hot_max_size": 255})
    model.fit(qb.catboost.pool(matrix))
    unseen = model.predict(pd.DataFrame({"word": ["unseen"]}))
    assert (model.predict(frame[: len(words)]) == unseen).sum() <= 1


def test_catboost_scores_pooled_missing_and_infinite_cells_as_it_validates_them():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "town": random.choice(np.array([*"aaabbcde", None]), 3000),
            "desk": random.choice([-1, 4, 9], 3000),
            "kind": random.choice(np.array(["p", "q", None]), 3000),
            "x": random.choice([-np.inf, 0, np.nan], 3000),
        }
    )
    columns = {"town": {"max_categories": 3}, "desk": {"missing": [-1]}}
    bins = qb.quantize(frame, categorical="desk", columns=columns).bins()
    labels = np.where(random.normal(size=(4, 4))[np.arange(4), bins].sum(axis=1) > 0, "yes", "no")
    train = qb.quantize(frame[:2000], label=labels[:2000], categorical="desk", columns=columns)
    valid = qb.quantize(frame[2000:], label=labels[2000:], ref=train)
    model = catboost.CatBoostClassifier(**CATBOOST | {"iterations": 40, "learning_rate": 0.5})
    model.fit(qb.catboost.pool(train), eval_set=qb.catboost.pool(valid), use_best_model=False)
    scores = qb.Model(model, train).predict(frame[2000:], prediction_type="RawFormulaVal")
    assert_same(scores, model.get_test_eval())
    assert (qb.Model(model, train).predict(frame[2000:]) == labels[2000:]).mean() > 0.95
    with pytest.raises(catboost.CatBoostError):
        model.predict(frame.fillna({"town": "nan", "kind": "nan"}))


@pytest.mark.parametrize("paged", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_lightgbm(case, paged):
    table, roles = draw(case)
    matrix = quantized(table, roles, paged, absent="zero")
    objectives = {"ranking": {"objective": "lambdarank"}, "multiclass": {"objective": "multiclass", "num_class": 3}}
    parameters = QUIET | {"num_leaves": 8} | objectives.get(case, {})
    sizes = {"group": matrix.group_sizes, "init_score": roles.get("base_margin")}
    raw = lgb.Dataset(table, roles["label"], weight=roles.get("weight"), free_raw_data=False, **sizes)
    theirs, ours = (lgb.train(parameters, own, 3) for own in (raw, qb.lightgbm.dataset(matrix, params=QUIET)))
    assert_same(qb.Model(ours, matrix).predict(table), theirs.predict(table))
    valid = qb.lightgbm.dataset(matrix.take(slice(999)), params=QUIET)
    theirs = lgb.train(parameters, raw, 2, init_model=theirs)
    ours = lgb.train(parameters, qb.lightgbm.dataset(matrix, params=QUIET), 2, init_model=ours, valid_sets=[valid])
    assert_same(qb.Model(ours, matrix).predict(table), theirs.predict(table))


def test_lightgbm_continues_only_a_model_of_the_same_cuts():
    rows = np.random.default_rng(0).normal(size=(3000, 2))
    matrix = qb.quantize(rows, label=rows[:, 0] + 5, max_bin=16)
    dataset = qb.lightgbm.dataset(matrix, params=QUIET)
    first = lgb.train(QUIET, dataset, 3)
    assert_same(
        lgb.train(QUIET, dataset, 3, init_model=first).predict(rows), lgb.train(QUIET, dataset, 6).predict(rows)
    )
    errors = [lgb.cv(QUIET, dataset, 1, nfold=2, stratified=False, init_model=own) for own in (first, None)]
    assert errors[0]["valid l2-mean"][0] < 0.7 * errors[1]["valid l2-mean"][0]
    with pytest.raises(qb.UsageError, match="other cuts"):
        lgb.train(QUIET, dataset, 1, init_model=lgb.train(QUIET, lgb.Dataset(rows, matrix.label), 3))


def test_lightgbm_keeps_a_field_that_was_set_when_it_loads_the_dataset_again():
    rows = np.arange(300.0)[:, None]
    dataset = qb.lightgbm.dataset(qb.quantize(rows, label=rows[:, 0]), params=QUIET)
    first = lgb.train(QUIET, dataset, 1)
    assert dataset.feature_name == first.feature_name() == ["Column_0"]
    dataset.set_field("label", np.full(300, -5, np.float32))
    assert np.allclose(lgb.train(QUIET | {"learning_rate": 1}, dataset, 3, init_model=first).predict(rows), -5)


def one_hot_and_hashed(random):
    """A dense feature, two one-hot blocks, 60 features that overlap, and 300 that are too rare for a leaf."""
    blocks = [np.eye(levels)[random.integers(0, levels, 6000)] for levels in (300, 5)]
    hashed = random.integers(1, 4, (6000, 360)) * (random.random((6000, 360)) < np.repeat([0.03, 0.001], [60, 300]))
    cells = np.column_stack([random.integers(1, 9, 6000), *blocks, hashed]).astype(np.float32)
    return cells, cells @ random.normal(size=cells.shape[1])


@pytest.mark.parametrize("layout", ["force_row_wise", "force_col_wise"])
@pytest.mark.parametrize("form", ["dense", "missing", "zero"])
def test_lightgbm_bundles_and_leaves_out_features_without_changing_the_model(form, layout, tmp_path):
    cells, y = one_hot_and_hashed(np.random.default_rng(0))
    cells[5000::3, 1:200] = np.nan  # Only the validation set has missing cells.
    table = cells if form == "dense" else scipy.sparse.csr_matrix(cells)
    matrix = qb.quantize(table, label=y, absent="missing" if form == "dense" else form)
    train, valid = (qb.lightgbm.dataset(matrix.take(rows), params=QUIET) for rows in (slice(5000), slice(5000, None)))
    train._dump_text(tmp_path / "dump.txt")
    assert "num_groups: 4\n" in (tmp_path / "dump.txt").read_text()[:200]
    for leaf, used in [(20, range(66, 200)), (1, range(600, 667))]:
        parameters, errors = QUIET | {layout: True, "min_data_in_leaf": leaf}, {}
        ours = lgb.train(parameters, train, 10, valid_sets=[valid], callbacks=[lgb.record_evaluation(errors)])
        assert sum(train.feature_num_bin(at) > 0 for at in range(666)) in used
        assert errors["valid_0"]["l2"][-1] == pytest.approx(np.mean((ours.predict(table[5000:]) - y[5000:]) ** 2))
        own_bins = {"enable_bundle": False, "min_data_in_bin": 1}
        theirs = lgb.train(parameters | own_bins, lgb.Dataset(cells[:5000], y[:5000]), 10)
        assert_same(qb.Model(ours, matrix).predict(table[:5000]), theirs.predict(cells[:5000]))


def test_lightgbm_refuses_a_validation_set_that_leaves_out_other_features():
    cells = np.zeros((400, 202))
    cells[::2, 0] = cells[0, 1:] = 1
    train = qb.quantize(cells, label=cells[:, 0])
    valid = qb.quantize(cells[:, ::-1], label=cells[:, 0], ref=train)
    booster = lgb.Booster(QUIET, qb.lightgbm.dataset(train, params=QUIET))
    with pytest.raises(lgb.basic.LightGBMError, match="different bin mappers"):
        booster.add_valid(qb.lightgbm.dataset(valid, params=QUIET), "valid")


@pytest.mark.parametrize("case", CASES)
def test_lightgbm_joins_several_files_into_the_dataset_that_one_gives(case, monkeypatch, tmp_path):
    table, roles = draw(case)
    table = table.toarray() if case == "sparse" else table
    if case == "dense":  # Bundles, and features that are left out, at the files' edges too.
        table = np.column_stack([np.zeros(ROWS), table, np.zeros(ROWS), np.eye(9)[np.arange(ROWS) % 9], np.zeros(ROWS)])
    matrix = qb.quantize(table, **roles)
    monkeypatch.setattr(qb.lightgbm, "_PART_CELLS", 1)
    calls, call = [], qb._lightgbm_loading._call
    monkeypatch.setattr(qb._lightgbm_loading, "_call", lambda name, *given: (calls.append(name), call(name, *given)))
    saved, names = set(), [f"n{at}" for at in range(matrix.shape[1])]
    for threads in (1, 6, 99):
        dataset = qb.lightgbm.dataset(matrix, params={"verbose": -1, "num_threads": threads})
        assert len(dataset.feature_name) == dataset.num_feature() == len(names)
        dataset.set_feature_name(names).set_categorical_feature([names[at] for at in matrix.cuts.categorical])
        saved.add(dataset.construct().save_binary(tmp_path / f"{threads}") and (tmp_path / f"{threads}").read_bytes())
    assert len(saved) == 1
    assert calls.count("LGBM_DatasetAddFeaturesFrom") == (0 if case == "sparse" else 2 * (2 + 3))
    valid = qb.lightgbm.dataset(matrix.take(slice(999)), params={"verbose": -1, "num_threads": 4})
    assert lgb.train(QUIET, dataset, 1, valid_sets=[valid]).feature_name() == names


def test_a_lightgbm_dataset_whose_load_fails_keeps_no_part(monkeypatch):
    monkeypatch.setattr(qb.lightgbm, "_PART_CELLS", 1)
    matrix = qb.quantize(draw("dense")[0], label=np.arange(ROWS))
    dataset = qb.lightgbm.dataset(matrix, params={"verbose": -1, "num_threads": 8})
    dataset._free_handle().set_weight([1, 2])
    with pytest.raises(lgb.basic.LightGBMError, match="weights"):
        dataset.construct()
    assert dataset.set_weight(None).construct().num_feature() == 12


@pytest.mark.parametrize(("width", "max_bin", "missing"), [(1, 256, 0), (37, 255, 0.1), (37, 256, 0.1), (21, 256, 0)])
def test_xgboosts_cache_is_written_as_xgboost_writes_it(width, max_bin, missing):
    """Past the blocks of rows and tiles of features that are written at a time."""
    random = np.random.default_rng(width)
    rows = random.random((9001, width), np.float32)
    rows[random.random(rows.shape) < missing] = np.nan
    rows[:, 3:4] //= 0.25  # Few bins.
    matrix = qb.quantize(rows, max_bin=max_bin)
    bins = qb.xgboost._bins_of(matrix.cuts, None, None, {})
    theirs, other = (qb.xgboost._external(lambda own=own: [own], {}, bins, 1) for own in (rows, rows[::-1].copy()))
    cache = qb.xgboost._cache_file(other)
    qb._core.fill_xgboost_cache(matrix._core, bytes(cache), qb.xgboost._bin_offsets(bins), max_bin)
    assert cache.read_bytes() == qb.xgboost._cache_file(theirs).read_bytes()
