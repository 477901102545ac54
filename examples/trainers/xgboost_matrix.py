"""Trains XGBoost on quantbin's cuts. Usage: python xgboost_matrix.py TABLE.parquet LABEL"""

import sys

import pandas
import xgboost

import quantbin as qb

table = pandas.read_parquet(sys.argv[1])
labels = table.pop(sys.argv[2])
train = qb.xgboost.matrix(table, labels)
booster = xgboost.train({"objective": "binary:logistic"}, train, 100)
scores = qb.Model(booster, train.cuts).predict(table)
print(f"accuracy {((scores > 0.5) == labels).mean():.4f}")
