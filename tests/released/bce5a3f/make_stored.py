"""Made this folder. Run it with bce5a3f's code, in a folder with only stored_learners.py beside it."""

import json
import pickle
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import stored_learners
from PIL import Image
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline

import shiftlens as sl
from shiftlens.cli import main

rng = np.random.default_rng(0)
expected = {"models": {}, "offsets": {}, "slices": [], "pilots": {}}
FEATURES = stored_learners.FEATURES
OURS = {"label": "outcome", "attribute": "region"}
FLAGS = ["--label", "outcome", "--attribute", "region", "--workers", "1"]
LEARNER = ["--learner", "stored_learners.py:model"]


def run(*arguments):
    assert main(list(arguments)) == 0


def saved(table, name):
    table.to_csv(name, index=False)
    return pd.read_csv(name)


def people(counts):
    y, a = np.divmod(rng.permutation(np.repeat(range(4), counts)), 2)
    values = (rng.normal(size=(3, len(y))) + np.array([1.6 * y, 0.8 * y, 2.0 * a])).round(3)
    names = {"region": np.array(["north", "south"])[a], "outcome": np.array(["no", "yes"])[y]}
    return pd.DataFrame(dict(zip(FEATURES, values, strict=True)) | names)


def customers(size):
    """Three classes, with text, blanks and dates. Four pockets of rows look like another class."""
    y = rng.choice(3, size, p=[0.5, 0.3, 0.2])
    age, day = rng.integers(18, 80, size), rng.integers(0, 360, size)
    channel = rng.choice(["shop", "web", "phone", "?"], size, p=[0.4, 0.3, 0.22, 0.08])
    visits = np.where(rng.random(size) < 0.25, np.nan, rng.poisson(4, size))
    pockets = [(y == 0) & (age >= 68), (y == 0) & (day < 60), (y == 1) & (channel == "phone")]
    looks = np.where(np.any([*pockets, (y == 2) & np.isnan(visits)], axis=0), (y + 1) % 3, y)
    columns = {
        "spend": (rng.normal(size=size) + 3.0 * (looks == 1)).round(2),
        "stay": (rng.normal(size=size) + 3.0 * (looks == 2)).round(2),
        "age": age,
        "visits": pd.array(visits, "Int64"),
        "channel": channel,
        "joined": (np.datetime64("2024-01-01") + day).astype(str),
    }
    return pd.DataFrame(columns | {"tier": np.array([10, 2, 7])[y]})


def reviews(rows):
    words = {"no": ["dull", "slow", "poor"], "yes": ["good", "fun", "fine"]}
    words |= {"north": ["snow", "pine", "fjord"], "south": ["sun", "palm", "reef"]}
    every = [word for own in words.values() for word in own]
    texts = [
        " ".join(rng.choice(every + 3 * words[row.outcome] + 6 * words[row.region], 6))
        for row in rows.itertuples()
    ]
    return rows[["region", "outcome"]].assign(text=texts)


def scored(rows):
    logit = (1.6 * rows["height"] + 0.8 * rows["width"] + rows["shade"] - 3.2).round(3)
    return rows.assign(chance=(1 / (1 + np.exp(-logit))).round(4), z_yes=logit, z_no=0.0)


def photos(folder, counts):
    for group, count in enumerate(counts):
        y, a = divmod(group, 2)
        (place := Path(folder, ["indoors", "outdoors"][a], ["cat", "dog"][y])).mkdir(parents=True)
        for number in range(count):
            pixels = rng.normal([110 + 25 * y, 110 + 30 * a, 128], 60, (2, 2, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(place / f"{number}.png")


def new_rows(file):
    rows = pd.read_csv(file)
    return rows[FEATURES].to_numpy() if file == "new_vectors.csv" else rows


class WithRelativePaths(pickle.Pickler):
    """A model of images keeps the absolute path of its training folder, and never reads it."""

    def reducer_override(self, value):
        if isinstance(value, Path) and value.is_absolute():
            return value.relative_to(Path.cwd()).__reduce__()
        return NotImplemented


def keep_model(name, model, file):
    if not (path := Path("models", name, "model.pkl")).exists():
        path.parent.mkdir(parents=True)
        with path.open("wb") as stream:
            WithRelativePaths(stream).dump(model)
    rows = new_rows(file)
    found = {"rows": file, "remedy": model.remedy_, "classes": model.classes_.tolist()}
    found["predicted"] = model.predict(rows).tolist()
    if hasattr(model, "predict_proba"):
        found["chances"] = model.predict_proba(rows)[:8].round(6).tolist()
    expected["models"][name] = found


def keep_offsets(name, file):
    """They are applied to made-up scores near the boundary, where an offset decides the class."""
    offsets, rows = sl.Offsets.load(f"models/{name}/offsets.json"), new_rows(file)
    scores = np.sin(np.arange(len(rows) * len(offsets.classes)) ** 2).reshape(len(rows), -1)
    if offsets.probabilities:
        scores = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    expected["offsets"][name] = {
        "rows": file,
        "by": offsets.by,
        "applied": offsets.apply(scores, rows).tolist(),
    }


def fix(name, data, file, offsets=False, **settings):
    fixed = sl.fix(data, workers=1, progress=False, **settings)
    keep_model(name, fixed.model, file)
    if offsets:
        fixed.offsets.save(f"models/{name}/offsets.json")
        keep_offsets(name, file)


def fix_by_command(name, data, file, *flags):
    run("fix", data, *flags, "--out", f"models/{name}")
    keep_model(name, pickle.loads(Path("models", name, "model.pkl").read_bytes()), file)
    keep_offsets(name, file)
    for table in ("groups.csv", "curve.csv"):  # nothing reads these back
        Path("models", name, table).unlink()


def pilot(out, data="people.csv", **settings):
    settings = OURS | {"learner": LogisticRegression(), "runs": 8, "workers": 1} | settings
    found = sl.run_pilot(data, f"pilots/{out}", progress=False, **settings)
    expected["pilots"][out] = {"groups": found.groups[["have", "training", "evaluation"]].to_dict("list")}
    if len(found.runs):
        scores = found.scores(run_id := found.runs["run_id"].iloc[0])
        expected["pilots"][out] |= {
            "run": run_id,
            "evaluated": scores.index.tolist(),
            "chance_of_yes": scores["yes"][:8].astype(float).round(6).tolist(),
        }
    return found


def predict_elsewhere(runs, into):
    Path(into).mkdir(exist_ok=True)
    evaluation = table.loc[pd.read_csv("pilots/elsewhere/evaluation.csv")["row"]]
    for own in runs.itertuples():
        rows = pd.read_csv(f"pilots/elsewhere/{own.train}")
        train = table.loc[rows["row"]].assign(weight=rows["weight"].to_numpy())
        scores = stored_learners.chances(train, evaluation, own.seed).round(3)
        scores.assign(row=evaluation.index).to_csv(f"{into}/{own.run}.csv", index=False)


# The inputs
table = saved(people([260, 70, 70, 200]), "people.csv")
saved(pd.concat([table, people([20, 80, 80, 20])]), "grown.csv")
new = saved(scored(people([10] * 4)).drop(columns="outcome"), "new.csv")
saved(new[FEATURES], "new_vectors.csv")
saved(reviews(people([10] * 4))[["text"]], "new_reviews.csv")
shoppers = customers(1500)
saved(customers(60).drop(columns="tier").replace({"channel": {"web": "kiosk"}}), "new_customers.csv")
photos("photos", [40, 12, 12, 24])
photos("new_photos", [2] * 4)
saved(
    pd.DataFrame({"path": sorted(p.as_posix() for p in Path("new_photos").rglob("*.png"))}), "new_photos.csv"
)
shoppers.to_csv("customers.csv", index=False)
y, a = (table["outcome"] == "yes").to_numpy(int), (table["region"] == "south").to_numpy(int)
np.savez("vectors.npz", features=table[FEATURES], y=y, a=a)

# Models and offsets
linear = OURS | {"learner": LogisticRegression()}
fix_by_command("weights", "people.csv", "new.csv", *FLAGS, *LEARNER)
for by in ("guess", "class", "attribute"):
    for _ in range(30):  # on many draws, weights alone do as well as offsets
        skewed = saved(people([400, 40, 40, 120]), "skewed.csv")
        if "offsets" in sl.fix(skewed, offsets_by=by, workers=1, progress=False, **linear).remedy:
            break
    fix_by_command(f"by_{by}", "skewed.csv", "new.csv", *FLAGS, *LEARNER, "--offsets-by", by)
    assert expected["offsets"][f"by_{by}"]["by"] == by
columns = ["--set", "feature_columns=[spend,stay,visits,channel]"]
tiers = ["--label", "tier", "--workers", "1", *columns]
fix_by_command(
    "text_columns", "customers.csv", "new_customers.csv", *tiers, *LEARNER, "--attribute", "channel"
)
by_age = ["--attribute", "age", "--bands", "age=40,68", "--offsets-by", "attribute"]
fix_by_command("probe_by_bands", "customers.csv", "new_customers.csv", *tiers, *by_age)

fix("as_is", people([150] * 4), "new.csv", offsets=True, **linear)
fix("margins", table, "new.csv", offsets=True, **OURS, learner=RidgeClassifier())
fix("coded_labels", table.assign(outcome=y + 0.5), "new.csv", **linear)
recall = {"metric": "recall", "positive_label": "no", "max_false_positive_rate": 0.2}
fix("recall", table, "new.csv", **linear, **recall)
small = people([60, 15, 15, 60])
fix("function", small, "new.csv", **OURS, learner=stored_learners.chances)
fix("function_without_scores", small, "new.csv", **OURS, learner=stored_learners.classes)
fix("probe_on_embeddings", "vectors.npz", "new_vectors.csv", offsets=True)
fix("probe_on_components", "vectors.npz", "new_vectors.csv", components=2)
fix("estimator_on_embeddings", "vectors.npz", "new_vectors.csv", learner=LogisticRegression())
fix("probe_on_pixels", "photos", "new_photos.csv", encoders=["pixels"], image_size=8)
bag = make_pipeline(HashingVectorizer(n_features=64), LogisticRegression())
fix("prose", reviews(table), "new_reviews.csv", offsets=True, **OURS, learner=bag)
fix("lone_score", scored(table), "new.csv", offsets=True, **OURS, scores="chance", feature_columns=FEATURES)
fix("logits", scored(table), "new.csv", offsets=True, **OURS, scores={"yes": "z_yes", "no": "z_no"})

classifier = sl.FixedClassifier(LogisticRegression())
keep_model("fitted_on_table", classifier.fit(table.drop(columns="outcome"), y == 1, "region"), "new.csv")
classifier = sl.FixedClassifier(LogisticRegression(), metric="aa", min_overall=0.7)
keep_model("fitted_on_array", classifier.fit(table[FEATURES].to_numpy(), y, a), "new_vectors.csv")

remedies = {found["remedy"] for found in expected["models"].values()}
assert remedies == {"as is", "weights", "offsets", "weights and offsets"}

# Its images are no files, so this model holds the refusal that it gives for new rows.
digits = sl.fix("mnist_concat", workers=1, progress=False, components=4, offsets_by="class")
Path("models/no_new_rows.pkl").write_bytes(pickle.dumps(digits.model))

# Slices
searched = ["--set", "feature_columns=[spend,stay]", "--columns", "age,visits,channel,joined"]
run("slices", "customers.csv", "--label", "tier", *searched, *LEARNER, "--out", "found")
shutil.move("found/slices.csv", "slices.csv")
expected["slices"] = sl.slice_attribute(pd.read_csv("slices.csv"), pd.read_csv("new_customers.csv")).tolist()

# Sheets. The CSV is left half done and sorted anew; the workbook is filled in where it stands.
truth = people([40] * 4)
saved(truth[FEATURES], "pool.csv")
truth = truth.set_index(FEATURES)
choose = ["choose", "people.csv", "pool.csv", *FLAGS[:4], *LEARNER, "--no-replay", "--random-share", "0.2"]
run(*choose, "--budget", "30", "--out", "first.csv")
sheet = pd.read_csv("first.csv", dtype={"outcome": str, "region": str})
answers = truth.loc[pd.MultiIndex.from_frame(sheet[FEATURES])]
sheet.loc[:19, ["region", "outcome"]] = answers[:20].to_numpy()
sheet.sort_values("height").to_csv("first.csv", index=False, encoding="utf-8-sig")
run(*choose, "--budget", "20", "--sheets", "first.csv", "--out", "second.xlsx")
book = openpyxl.load_workbook("second.xlsx")
header, *rows = book.active.iter_rows()
for row in rows:
    cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
    for name, answer in truth.loc[tuple(float(cells[name].value) for name in FEATURES)].items():
        cells[name].value = answer
book.save("second.xlsx")
labelled = sl.add_labels("people.csv", "pool.csv", sheets=["first.csv", "second.xlsx"], **OURS)
saved(labelled, "labelled.csv")

# Pilots
assert sum(pilot("fixed", fix=True, runs=None).plan(200, save=True).add) > 0
assert sum(pilot("tuned").plan(200, save=True).add) > 0
assert sum(pilot("weights_alone", runs=None).plan(200, save=True).add) == 0
assert sum(pilot("floor", fix=True).plan(200, metric="aa", min_overall=0.7, save=True).add) > 0
pilot("two_rounds", fix=True).plan(200, save=True)
assert pilot("two_rounds", "grown.csv", fix=True).check
pilot("chosen", fix=True).plan(40, save=True)
pilot("chosen", "labelled.csv", fix=True)

stored_learners.calls_left = 5
with suppress(KeyboardInterrupt):
    pilot("unfinished", fix=True, learner=stored_learners.chances)
stored_learners.calls_left = None

pilot("elsewhere", learner=None, design_only=True, fix=True)
design = pd.read_csv("pilots/elsewhere/design.csv")
predict_elsewhere(design[:4], "pilots/elsewhere/predictions")
run("import", "pilots/elsewhere")
predict_elsewhere(design[4:], "pilots/late_predictions")
shutil.copytree("pilots/elsewhere", "completed")
shutil.copytree("pilots/late_predictions", "completed/predictions", dirs_exist_ok=True)
run("import", "completed")
shutil.copy("completed/runs.csv", "pilots/completed_runs.csv")

lines = [f" {json.dumps(name)}: {json.dumps(found)}" for name, found in expected.items()]
Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

made = ["photos", "customers.csv", "skewed.csv", "vectors.npz", "found", "completed", "__pycache__"]
for path in [*map(Path, made), *Path().rglob(".locks"), *Path().rglob("*.lock")]:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
for path in Path().rglob("record.json"):
    record = json.loads(path.read_bytes()) | {"interpreter": "python"}
    path.write_text(json.dumps(record, separators=(",", ":")))
with tarfile.open("pilots.tar.xz", "w:xz") as archive:
    archive.add(
        "pilots", filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)
    )
shutil.rmtree("pilots")
