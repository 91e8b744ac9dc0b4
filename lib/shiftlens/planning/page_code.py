"""The few lines of Python, shown on a plan's page, that give the user's rows the advised weights."""

from shiftlens.groups import JOIN
from shiftlens.planning.plan import Plan

_LINE = 108
_LOOK_UP = f"""\
cells = train[columns].convert_dtypes().itertuples(index=False)
group = ["{JOIN}".join(str(cell).strip() for cell in row) for row in cells]
print(sum(name not in weights for name in group), "rows are in no group; they get weight 1")
"""
# By how the weights reached the learner in the runs, since the forecast holds only for that way.
_APPLY = {
    "sample_weight": "model.fit(X, y, sample_weight=weight)  # in a pipeline: laststep__sample_weight",
    "weight column": "train = train.assign(weight=weight)  # multiply each row's loss by it",
    "resampling": (
        "copies = np.floor(weight + np.random.default_rng(0).random(len(train))).astype(int)\n"
        "train = train.iloc[np.repeat(np.arange(len(train)), copies)]  # train on these as usual"
    ),
}


def weighting_code(plan: Plan) -> str:
    """Python that weights the rows of a DataFrame `train` as `plan` advises, now and after collecting."""
    groups = plan.groups
    has_label, has_attribute = bool(groups.classes), len(groups.attributes) > 1 or not groups.classes
    names = [JOIN.join([y] * has_label + [a] * has_attribute) for y, a in groups.pairs]
    count = min(name.count(JOIN) + 1 for name in groups.attributes) * has_attribute
    columns = ["label"] * has_label + [
        f"attribute {i + 1}" if count > 1 else "attribute" for i in range(count)
    ]

    lines = ["   "]
    for name, now, after in zip(names, plan.free_weights, plan.weights, strict=True):
        entry = f" {name!r}: ({now:.4g}, {after:.4g})," if plan.spend else f" {name!r}: {now:.4g},"
        if lines[-1].strip() and (len(groups) <= 12 or len(lines[-1] + entry) > _LINE):
            lines.append("   ")
        lines[-1] += entry
    stage = "stage = 0  # 0 with the data in hand, 1 once you have collected\n" if plan.spend else ""
    weight = "weights[name][stage]" if plan.spend else "weights[name]"
    return (
        f"import numpy as np\n\ncolumns = {columns!r}  # put your own columns' names here\n{stage}"
        + "\n".join(["weights = {", *lines, "}"])
        + f"\n{_LOOK_UP}weight = np.array([{weight} if name in weights else 1.0 for name in group])\n"
        + _APPLY.get(plan.weighting or "", _APPLY["sample_weight"])
    )
