"""Rebuild scores.csv.xz: what gradient boosting says about rows that it did not train on."""

from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from shiftlens import FixedClassifier
from shiftlens.learners import Options

if __name__ == "__main__":
    people = pd.read_csv(Path(__file__).with_name("adult.csv.xz"), nrows=12_000)
    options = Options.of(HistGradientBoostingClassifier(), "income", ["race", "sex"], workers=1)
    _, assessment, _ = FixedClassifier().fit_source(people, options)
    chance = pd.Series(assessment.scores[0].values[:, 1], name="chance")
    chance.to_csv(Path(__file__).with_name("scores.csv.xz"), index=False, float_format="%.6g")
