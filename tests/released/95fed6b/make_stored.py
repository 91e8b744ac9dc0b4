"""Made this folder's inputs and stored work. Run it with 95fed6b's code, in a folder with only mine.py."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from mine import fn, forest
from PIL import Image
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens.pilot.elsewhere import import_predictions

rng = np.random.default_rng(0)
expected = {}


def people(counts, flipped=False):
    y, a = np.divmod(rng.permutation(np.repeat(range(4), counts)), 2)
    values = (rng.normal(size=(3, len(y))) + np.array([1.6 * y, 0.8 * y, 2.0 * a])).round(3)
    names = {"region": np.array(["north", "south"])[a], "outcome": np.array(["no", "yes"])[y ^ flipped]}
    return pd.DataFrame(dict(zip(["height", "width", "shade"], values, strict=True)) | names)


def pilot(data, out, learner=None, **more):
    given = {"label": "outcome", "attribute": "region", "runs": 8, "workers": 1} | more
    return sl.run_pilot(data, out, learner=learner, **given)


def on_a_copy(out, work):
    with tempfile.TemporaryDirectory() as folder:
        return work(shutil.copytree(out, Path(folder, out)))


def predict(out, runs, into):
    evaluation = table.loc[pd.read_csv(f"{out}/evaluation.csv")["row"]]
    for run in runs.itertuples():
        rows = pd.read_csv(f"{out}/{run.train}")
        train = table.loc[rows["row"]].assign(weight=rows["weight"].to_numpy())
        predictions = {"row": evaluation.index, "prediction": fn(train, evaluation, run.seed)}
        pd.DataFrame(predictions).to_csv(f"{into}/{run.run}.csv", index=False)


def completed(out):
    shutil.copytree("late_predictions", out / "predictions", dirs_exist_ok=True)
    import_predictions(out)
    return figures(sl.read_runs(out))


def figures(runs):
    return runs.set_index("run_id").filter(regex=r"^(acc|n|n_test)_\d\d$").to_dict("index")


table = people([240, 90, 90, 180])
table.to_csv("people.csv", index=False)
for name, new in (("grown", people([20, 80, 80, 20])), ("mislabelled", people([150] * 4, flipped=True))):
    pd.concat([table, new]).sample(frac=1, random_state=0).to_csv(f"{name}.csv", index=False)
table.assign(serial=np.arange(1001, 1601)).to_csv("numbered.csv", index=False)
for label, attribute in np.ndindex(2, 2):
    folder = Path("photos", ["indoors", "outdoors"][attribute], ["cat", "dog"][label])
    folder.mkdir(parents=True)
    for number in range(24 if label == attribute else 16):
        pixels = rng.normal([110 + 25 * label, 110 + 30 * attribute, 128], 60, (8, 8, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")

pilot("people.csv", "estimator", "mine.py:model").plan(200, save=True)
expected["estimator"] = {"check": pilot("grown.csv", "estimator", "mine.py:model").check.record()}

pilot("people.csv", "function", "mine.py:fn").plan(200, save=True)
expected["function"] = {
    data: on_a_copy("function", lambda out, data=data: pilot(data, out, "mine.py:fn").check.record())
    for data in ("grown.csv", "mislabelled.csv")
}

pilot("people.csv", "elsewhere", design_only=True)
design = pd.read_csv("elsewhere/design.csv")
Path("late_predictions").mkdir()
predict("elsewhere", design[:4], "elsewhere/predictions")
import_predictions("elsewhere")
predict("elsewhere", design[4:6], "elsewhere/predictions")
predict("elsewhere", design[6:], "late_predictions")
expected["elsewhere"] = {"completed": on_a_copy("elsewhere", completed)}

network = {"method": "erm", "image_size": 8, "hidden": 8, "epochs": 10, "lr": 0.003, "batch_size": 16}
sl.run_pilot("photos", "network", encoders=["pixels"], runs=4, workers=1, device="cpu", **network)

expected["probe"] = {"features": pilot("numbered.csv", "probe").features}
y = (table["outcome"] == "yes").to_numpy(int)  # with an attribute for positives only, `diagnose` gives AUCs
np.savez("positives.npz", features=table.iloc[:, :3], y=y, a=y * (table["region"] == "south").to_numpy())

pilot("people.csv", "two_learners", forest).plan(200, save=True)
earlier = figures(sl.read_runs("two_learners"))
pilot("people.csv", "two_learners", LogisticRegression())
check = on_a_copy("two_learners", lambda out: pilot("grown.csv", out, forest).check.record())
expected["two_learners"] = {"earlier": earlier, "check": check}

for name, found in expected.items():
    found["runs"] = figures(sl.read_runs(name))
expected["network"] = {"runs": figures(sl.read_runs("network"))}
Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")

for path in [*Path().rglob(".locks"), *Path().rglob("*.lock"), Path("network/training/notebooks")]:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
for path in Path().rglob("record.json"):
    record = json.loads(path.read_bytes()) | {"interpreter": "python"}
    path.write_text(json.dumps(record, separators=(",", ":")))
