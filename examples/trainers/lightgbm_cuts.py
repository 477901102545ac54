"""Trains LightGBM on raw rows under quantbin's cuts."""

import lightgbm as lgb
import numpy as np

from common import check_accuracy, encode, load, our_bins, quantbin, quantized_table

with quantized_table() as (table, labels):
    quantbin("export", "table.qbin", "--to", "lightgbm", "-o", "bounds.json")

    about = load("bounds.json.json")
    rows = encode(table, about["features"], np.float64)
    parameters = {**about["parameters"], "objective": "binary", "num_threads": 1, "verbose": -1}
    train = lgb.Dataset(rows, labels, categorical_feature=about["categorical"], params=parameters)
    model = lgb.train(parameters, train, 60)
    scores = model.predict(rows)

    # LightGBM shows its bins only in this dump, whose last lines are the rows.
    train._dump_text("dump.txt")
    with open("dump.txt", encoding="utf-8") as dump:
        theirs = [line.split(",") for line in dump.read().splitlines()[-len(rows):]]
    bins = our_bins()
    for f, feature in enumerate(about["features"]):
        signs = np.nan_to_num(np.sign(rows[:, f])) if feature["kind"] == "numeric" else np.zeros(len(rows))
        ours = list(zip(bins[:, f], signs))
        column = [row[f] for row in theirs]
        assert len(set(ours)) == len(set(column)) == len(set(zip(ours, column))), feature["name"]
    check_accuracy(f"LightGBM {lgb.__version__}, the same bins but for a split at zero", scores, labels)
