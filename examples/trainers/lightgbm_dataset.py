"""Trains LightGBM on quantbin's bins. Usage: python lightgbm_dataset.py TABLE.parquet LABEL"""

import sys

import lightgbm

import quantbin as qb

path, label = sys.argv[1:]
train = qb.quantize(path, label=label, max_bin=255)
booster = lightgbm.train({"objective": "binary", "verbose": -1}, qb.lightgbm.dataset(train))
scores = qb.Model(booster, train.cuts).predict(path)
print(f"accuracy {((scores > 0.5) == train.label).mean():.4f}")
