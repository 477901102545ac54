"""Trains CatBoost on raw rows under quantbin's cuts."""

import catboost
import numpy as np

from common import check_accuracy, load, our_bins, quantbin, quantized_table

with quantized_table() as (table, labels):
    quantbin("export", "table.qbin", "--to", "catboost", "-o", "borders.tsv")

    about = load("borders.tsv.json")
    rows = table[[feature["name"] for feature in about["features"]]].copy()
    for name in rows.columns[about["categorical"]]:
        rows[name] = rows[name].astype("string").fillna("")
    train = catboost.Pool(rows, labels, cat_features=about["categorical"], thread_count=1)
    train.quantize(input_borders="borders.tsv", **about["parameters"])
    model = catboost.CatBoostClassifier(iterations=60, learning_rate=0.3, one_hot_max_size=8, thread_count=1,
                                        verbose=False).fit(train)
    scores = model.predict_proba(rows, thread_count=1)[:, 1]

    train.save_quantization_borders("saved.tsv")
    saved = np.loadtxt("saved.tsv", usecols=(0, 1))
    bins = our_bins()
    for f, feature in enumerate(about["features"]):
        if feature["kind"] == "categorical":
            continue
        borders = saved[saved[:, 0] == f, 1].astype(np.float32)
        values = rows.iloc[:, f].to_numpy(np.float32)
        above = np.searchsorted(borders, np.nan_to_num(values, nan=-np.inf), side="left")
        assert np.array_equal(above - int(np.isnan(values).any()), bins[:, f]), feature["name"]
    # A trained model must not tell two values of one bin apart, on either side of a cut.
    cuts = np.array(about["features"][0]["cuts"], np.float32)
    probe = rows.iloc[[0] * (len(cuts) - 1)]
    leaves = [model.calc_leaf_indexes(probe.assign(level=ends), thread_count=1)
              for ends in (cuts[:-1], np.nextafter(cuts[1:], np.float32(-np.inf)))]
    assert np.array_equal(*leaves) and len(np.unique(leaves[0], axis=0)) > 1
    check_accuracy(f"CatBoost {catboost.__version__}, the same bins", scores, labels)
