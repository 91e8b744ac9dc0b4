"""Rebuild scores.csv.xz: what a pilot's gradient boosting says about the rows that it held out."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import shiftlens as sl

if __name__ == "__main__":
    people = pd.read_csv(Path(__file__).with_name("adult.csv.xz"))
    ours = {"label": "income", "attribute": ["race", "sex"], "learner": HistGradientBoostingClassifier()}
    with TemporaryDirectory() as folder:
        chance = sl.run_pilot(people, folder, runs=4, workers=1, **ours).scores()[">50K"]
    scored = people.loc[chance.index, ["income", "race", "sex"]].assign(chance=chance)
    scored.to_csv(Path(__file__).with_name("scores.csv.xz"), index=False, float_format="%.3g")
