"""The table of training methods: what each one needs, its options and what a fair search tries.

Built-in losses are named here and written in `losses`, so that settings can be checked without torch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

Balance = Literal["none", "classes", "groups"]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]

# Every method but the linear probe is searched over these too, so that ERM is tuned like the rest.
SHARED_SEARCH = {"lr": (1e-4, 3e-4, 1e-3, 3e-3), "weight_decay": (1e-4, 1e-2, 1.0)}


@dataclass(frozen=True)
class Method:
    """`loss(batch, options)` returns the loss, or the loss and whether its penalty acted on this batch.

    Returning `None, False` skips the batch.
    A function may be given by its name in `losses`. An option is a default, or a (type, default) pair.
    """

    loss: Callable[..., Any] | str = "erm"
    options: Mapping[str, Any] = field(default_factory=dict)
    search: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    needs_attribute: bool = False  # of every training sample
    binary: bool = False  # defined for two classes and two attribute values only
    balance: Balance = "none"  # what an epoch draws equally often; an option of this name overrides it
    subsample: Balance = "none"  # what is cut to equal sizes, once, before training
    before_epoch: Callable[..., None] | str | None = None  # called with (model, dataset, rows, options)

    @cached_property
    def options_model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            name: option if isinstance(option, tuple) else (type(option), option)
            for name, option in self.options.items()
        }
        return create_model("Options", __config__=ConfigDict(allow_inf_nan=False), **fields)


def _penalised(loss: str, search: Sequence[float], binary: bool = False, **options: Any) -> Method:
    options = {"penalty_weight": (Weight, 1.0)} | options
    return Method(loss, options, {"penalty_weight": search}, needs_attribute=True, binary=binary)


_AROUND_ONE = (0.1, 0.3, 1.0, 3.0, 10.0)

METHODS: dict[str, Method] = {
    "erm": Method(),
    "irm": _penalised("irm", (0.1, 1, 10, 100, 1000), penalty_weight=(Weight, 100.0), switch=(Share, 0.1)),
    "coral": _penalised("coral", _AROUND_ONE),
    "mmd": _penalised("mmd", _AROUND_ONE),
    "mmd_b_fair": _penalised(
        "mmd_b_fair", (0.1, 1, 10, 100), binary=True, target_weight=(Weight, 1.0), conditional=True
    ),
    "group_dro": Method(
        "group_dro",
        {"eta": (Weight, 0.01), "C": (Weight, 0.0), "balance": (Balance, "groups")},
        {"eta": (0.001, 0.01, 0.1), "C": (0, 1, 2, 3, 4, 5)},
        needs_attribute=True,
    ),
    "reg": _penalised("reg", _AROUND_ONE, binary=True),
    "nc": Method(
        "nc",
        {
            "penalty_weight": (Weight, 1.0),
            "anchors": (Literal["validation", "training"], "validation"),
            "incomplete_batches": (Literal["skip", "use"], "skip"),
        },
        {"penalty_weight": _AROUND_ONE},
        needs_attribute=True,
        before_epoch="set_head_to_anchors",
    ),
    "rwy": Method(balance="classes"),
    "rwg": Method(balance="groups", needs_attribute=True),
    "suby": Method(subsample="classes"),
    "subg": Method(subsample="groups", needs_attribute=True),
    "jtt": Method(
        options={"first_stage": (Share, 0.2), "upweight": (Count, 20)},
        search={"first_stage": (0.1, 0.2, 0.5), "upweight": (20, 50, 100)},
    ),
    "logit_adjustment": Method("logit_adjustment", {"tau": (Weight, 1.0)}, {"tau": (0.5, 1.0, 1.5, 2.0)}),
    "linear_probe": Method(
        options={
            "l2": (Positive | None, None),
            "C": (Positive | None, None),
            "components": (Count | None, None),
            "balance": (Balance, "none"),
        },
        search={"C": (0.001, 0.01, 0.1, 1.0)},
    ),
}


def search_space(method: str) -> dict[str, Sequence[Any]]:
    """The values to try for each setting when this method is tuned."""
    return {**({} if method == "linear_probe" else SHARED_SEARCH), **METHODS[method].search}
