"""How much of a training method's gain on Waterbirds is only a moved boundary?

shiftlens sweep waterbirds_boundaries --out SWEEP
python tests/trials/trial_boundaries.py SWEEP data/results/waterbirds_boundaries.csv

Each network gets offsets, and a retrained last layer, from its validation split. All are scored on the test
split. The guess of the background reads the same last layer's inputs as DFR does.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import shiftlens as sl
from shiftlens.datasets import TEST, VALIDATION
from shiftlens.diagnosis.dfr import retrain_last_layer
from shiftlens.groups import BINARY
from shiftlens.groups.scores import figures

SCORES = ["logit_0", "logit_1"]


def predictions(stored, seed):
    features = pd.DataFrame(stored["features"]).add_prefix("x")
    table = pd.concat([features, pd.DataFrame(stored["logits"], columns=SCORES)], axis=1)
    validation, test = (stored["split"] == part for part in (VALIDATION, TEST))
    labelled = table.assign(y=stored["y"], a=stored["a"])[validation]
    yield "as trained", stored["logits"][test].argmax(axis=1)
    for by in ("class", "guess"):
        fixed = sl.fix(
            labelled, label="y", attribute="a", scores=SCORES, feature_columns=list(features), offsets_by=by
        )
        yield f"offsets by {by}", fixed.predict(table[test])
    head = retrain_last_layer(*(stored[name][validation] for name in ("features", "y", "group")), seed=seed)
    yield "DFR", head.logits(stored["features"][test]).argmax(axis=1)


sweep, rows = Path(sys.argv[1]), []
for run in sl.read_runs(sweep).itertuples():
    stored = dict(np.load(sweep / "runs" / run.run_id / "features.npz"))
    y, group = (stored[name][stored["split"] == TEST] for name in ("y", "group"))
    for remedy, predicted in predictions(stored, run.seed):
        rows.append(
            {"method": run.method, "seed": run.seed, "remedy": remedy}
            | figures(predicted == y, group, BINARY)
        )
table = pd.DataFrame(rows).round(4)
table.to_csv(sys.argv[2], index=False)
for metric in ("worst_group_accuracy", "adjusted_accuracy"):
    print(table.pivot_table(metric, "method", "remedy", sort=False).round(3))
