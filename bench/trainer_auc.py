"""Compares the example trainer's held-out AUC with XGBoost's, under the same settings and split.

usage: python trainer_auc.py build/bin/example_trainer FILE.tsv     (needs numpy and xgboost)
"""

import re
import subprocess
import sys

import numpy as np
import xgboost as xgb

TOLERANCE = 0.02
ROUNDS = 100
SETTINGS = {
    "objective": "binary:logistic",
    "eval_metric": "auc",
    "tree_method": "hist",
    "max_bin": 256,
    "max_depth": 4,
    "eta": 0.1,
    "lambda": 1,
    "min_child_weight": 1,
    "base_score": 0.5,
    "nthread": 1,
}


def xgboost_auc(path):
    table = np.loadtxt(path, dtype=np.float32)
    split = len(table) * 4 // 5
    train = xgb.QuantileDMatrix(table[:split, 1:], table[:split, 0], max_bin=SETTINGS["max_bin"], nthread=1)
    held_out = xgb.QuantileDMatrix(table[split:, 1:], table[split:, 0], ref=train, nthread=1)
    return float(xgb.train(SETTINGS, train, ROUNDS).eval(held_out).rsplit(":", 1)[1])


def example_auc(program, path):
    output = subprocess.run([program, path], check=True, capture_output=True, text=True).stdout
    return float(re.search(r"AUC (\S+)", output)[1])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    ours, theirs = example_auc(*sys.argv[1:]), xgboost_auc(sys.argv[2])
    print(f"example trainer {ours:.4f}\nXGBoost {xgb.__version__} {theirs:.4f}")
    sys.exit(abs(ours - theirs) > TOLERANCE)
