"""Trains XGBoost on raw rows under quantbin's cuts."""

import numpy as np
import xgboost as xgb

from common import check_accuracy, encode, load, our_bins, quantbin, quantized_table

for max_bin in "256", "64":
    with quantized_table("--max-bin", max_bin) as (table, labels):
        quantbin("export", "table.qbin", "--to", "xgboost", "-o", "anchor.npy")

        about = load("anchor.npy.json")
        rows = encode(table, about["features"], np.float32)
        shared = dict(max_bin=about["parameters"]["max_bin"], feature_types=about["feature_types"],
                      enable_categorical=True, nthread=1)
        anchor = xgb.QuantileDMatrix(np.load("anchor.npy"), **shared)
        train = xgb.QuantileDMatrix(rows, labels, ref=anchor, **shared)
        model = xgb.train({**about["parameters"], "objective": "binary:logistic", "nthread": 1}, train, 30)
        scores = model.inplace_predict(rows)

        offsets, values = train.get_quantile_cut()
        bins = our_bins()
        for f, feature in enumerate(about["features"]):
            theirs = values[offsets[f]:offsets[f + 1]]
            if feature["kind"] == "categorical":
                assert theirs.tolist() == list(range(len(feature["categories"])))
                continue
            ours = np.array(feature["cuts"], np.float32)
            assert theirs[1:len(ours) + 1].tobytes() == ours.tobytes(), feature["name"]
            their_bins = np.searchsorted(theirs[1:-1], rows[:, f], side="right")
            assert np.array_equal(np.where(np.isnan(rows[:, f]), -1, their_bins), bins[:, f]), feature["name"]
        assert np.array_equal(scores, model.predict(train))
        check_accuracy(f"XGBoost {xgb.__version__}, {max_bin} bins, the same cuts and bins", scores, labels)
