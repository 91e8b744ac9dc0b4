"""How a model is built and trained: flat, validated settings that load without torch."""

import hashlib
import re
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from shiftlens.datasets.base import Dataset, Features, Texts
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError, unknown_name
from shiftlens.training.methods import METHODS, Count, Method, Positive, Share, Weight
from shiftlens.training.pooling import natural_pooling
from shiftlens.training.presets import PRESETS, preset_settings

NO_ENCODER = ("pixels", "features")
BUILT_IN = (*NO_ENCODER, "small_cnn")
Interval = Annotated[int, Field(ge=0)]
Loss = TypeVar("Loss", bound=Callable[..., Any])

_OPTIMISATION = {"optimizer", "lr", "momentum", "weight_decay", "schedule", "warmup", "batch_size", "epochs"}
_BY_EPOCH = {"validate_every", "early_stopping", "dfr_every"}
# Runs stored without these settings keep their ids, since an id leaves them out at their defaults.
_NAMED_ONLY_IF_SET = {"trained_blocks", "precision", "accumulate", "max_grad_norm"}


class Recipe(BaseModel):
    """How a model is built and trained. docs/methods.md explains every setting.

    Also takes `preset=`, and any method's options by their own names, which it gathers in `options`.

    >>> Recipe(preset="separability_resnet50", method="irm", penalty_weight=10).options
    {'penalty_weight': 10.0, 'switch': 0.1}
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    encoder: str = "resnet18"  # one of BUILT_IN, a timm name, or a transformers model's name or folder
    weights: str = "pretrained"  # or "random", or a checkpoint file
    frozen: bool = False  # train on cached features
    trained_blocks: Count | None = None  # how many of the encoder's last blocks train; None is everything
    image_size: Annotated[int, Field(ge=8, le=2048)] = 224
    max_tokens: Annotated[int, Field(ge=4)] = 220
    pooling: Literal["auto", "first", "mean", "last"] = "auto"  # which of a transformer's tokens
    standardize: bool = True  # fixed features, by the training rows' mean and SD
    hidden: Interval = 128  # width of the trainable layer on fixed features; 0 leaves only the head
    method: str = "erm"
    options: dict[str, Any] = Field(default_factory=dict)
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: Positive = 3e-4
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: Weight = 1e-4
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    warmup: Share = 0.0  # of all steps
    batch_size: Annotated[int, Field(ge=2)] = 64
    accumulate: Count = 1  # a batch goes through the encoder in this many parts, to save memory
    max_grad_norm: Positive | None = None  # a longer gradient is cut to this length
    precision: Literal["auto", "bfloat16", "float16", "float32"] = "auto"  # of the encoder
    epochs: Count = 10
    augmentation: Literal["none", "flip", "default", "mixup", "random_erasing", "augmix"] = "default"
    validate_every: Interval = 1  # epochs; 0 validates the final model only
    early_stopping: bool | Literal["also"] = False  # "also" reports it beside the last epoch, as es_*
    dfr: bool = False  # also retrain the last layer on the validation split
    dfr_every: Interval = 0  # epochs between DFR evaluations during training

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = dict(given)
        given = dict(given.pop("options", None) or {}) | given
        method = _known("method", given.get("method", "erm"), METHODS)
        if preset := given.pop("preset", None):
            given = preset_settings(_known("preset", preset, PRESETS), method) | given
        given = _defaults_for(given) | given
        options = {name: given.pop(name) for name in option_names() & set(given) - set(cls.model_fields)}
        options = {name: value for name, value in options.items() if value is not None}
        return given | {"options": _method_options(method, options)}

    @field_validator("encoder")
    @classmethod
    def _possible_encoder(cls, name: str) -> str:
        """Refuses what is wrong for any data. `requirements` looks a name up in timm, which loads torch."""
        if Path(name).expanduser().is_dir():
            return name
        if name.startswith(("/", "~", ".")) or name.count("/") > 1:
            raise InputError(f"encoder {name} is not a folder; for a checkpoint file, set weights.")
        if "/" not in name and name != (plain := name.strip().lower()):
            raise InputError(f"Unknown encoder {name!r}; names are in lower case, so try {plain}.")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.fixed_features and self.encoder == "small_cnn":
            raise InputError("small_cnn has no pretrained features to freeze or probe; try encoder pixels.")
        if self.trained_blocks and self.encoder == "small_cnn":
            raise InputError("small_cnn has no pretrained blocks to keep frozen; leave out trained_blocks.")
        if self.early_stopping and not self.validate_every:
            raise InputError("early_stopping picks among validated epochs; set validate_every to 1 or more.")
        return self

    @property
    def fixed_features(self) -> bool:
        """Whether training sees vectors that never change."""
        return self.frozen or self.encoder in NO_ENCODER or self.method == "linear_probe"

    @property
    def balance(self) -> str:
        return self.options.get("balance", METHODS[self.method].balance)

    @property
    def needs_attribute(self) -> bool:
        return METHODS[self.method].needs_attribute or self.balance == "groups"

    @property
    def group_labels(self) -> str:
        """The splits whose attribute labels shape the reported model. A search uses validation's as well."""
        stopped = self.early_stopping is True and self.method != "linear_probe"
        validation = stopped or self.options.get("anchors") == "validation"
        return " and ".join(["training"] * self.needs_attribute + ["validation"] * validation) or "none"

    @property
    def token_pooling(self) -> str:
        """`pooling`, with auto resolved from the model's own files."""
        return natural_pooling(self.encoder) if self.pooling == "auto" else self.pooling

    def uses_transformers(self, dataset: Dataset) -> bool:
        """Whether the encoder is in transformers' format, and not timm's or built in."""
        name = self.encoder.removeprefix("timm/")
        return name not in BUILT_IN and (
            isinstance(dataset.inputs, Texts) or "/" in name or Path(name).is_dir()
        )

    def takes_native_pixels(self, dataset: Dataset) -> bool:
        return self.encoder in BUILT_IN and getattr(dataset.inputs, "native_shape", None) is not None

    def identity(self, dataset: Dataset) -> dict[str, Any]:
        """The settings that a run on this dataset uses, flat, with local files named by their contents."""
        fields = Recipe.model_fields
        unset = {name for name in _NAMED_ONLY_IF_SET if getattr(self, name) == fields[name].default}
        unused = self._unused(dataset) | unset | {"options", "pooling"}
        used = {name: getattr(self, name) for name in fields if name not in unused}
        used |= self.encoder_identity(dataset) | {"frozen": self.fixed_features}
        if used.get("augmentation") == "augmix":
            used["augmix_version"] = 2  # the first was weaker than the original
        return used | {name: value for name, value in self.options.items() if value is not None}

    def encoder_identity(self, dataset: Dataset) -> dict[str, Any]:
        """What decides the features before any training."""
        names = {"encoder", "weights", "image_size", "max_tokens"} - self._unused(dataset)
        used = {name: getattr(self, name) for name in sorted(names)}
        if self.encoder not in BUILT_IN and (Path(self.encoder).expanduser() / "config.json").is_file():
            used["encoder"] = _content_name(self.encoder)
        if used.get("weights", "random") not in ("pretrained", "random"):
            used["weights"] = _content_name(self.weights)
        if self.uses_transformers(dataset) and self.token_pooling != "first":
            used["pooling"] = self.token_pooling
        return used

    def _unused(self, dataset: Dataset) -> set[str]:
        text, vectors = isinstance(dataset.inputs, Texts), isinstance(dataset.inputs, Features)
        probe = self.method == "linear_probe"
        unused_when = [
            (self.encoder in BUILT_IN, {"weights"}),
            (text or vectors or self.takes_native_pixels(dataset), {"image_size"}),
            (not text, {"max_tokens"}),
            (text or self.fixed_features, {"augmentation"}),
            (not self.fixed_features, {"standardize", "hidden"}),
            (self.fixed_features, {"trained_blocks", "accumulate"}),
            # Stored runs on float32 features have no precision in their ids.
            (
                self.encoder in NO_ENCODER or (self.fixed_features and self.precision == "float32"),
                {"precision"},
            ),
            (self.optimizer != "sgd", {"momentum"}),
            (probe, {"hidden", "max_grad_norm"} | _OPTIMISATION | _BY_EPOCH),
        ]
        return {name for applies, names in unused_when if applies for name in names}


def register_method(name: str, **traits: Any) -> Callable[[Loss], Loss]:
    """Decorate `loss(batch, options)` to make it a method that recipes and sweeps can name.

    The loss gets a `losses.Batch` and a dictionary, and returns one number with a gradient. `traits` are the
    other fields of `Method`, such as `options` (defaults by name), `search` and `needs_attribute`.
    """
    if clash := set(traits.get("options", ())) & {*Recipe.model_fields, *DataSettings.model_fields, "seed"}:
        raise InputError(f"Method {name} has an option named like a setting; rename {min(clash)}.")

    def register(loss: Loss) -> Loss:
        METHODS[name] = Method(loss, **traits)
        return loss

    return register


def option_names() -> set[str]:
    """The options of all registered methods."""
    return {name for method in METHODS.values() for name in method.options}


def _known(kind: str, name: Any, names: Collection[str]) -> str:
    if isinstance(name, str) and name in names:
        return name
    raise unknown_name(name, names, kind)


def _defaults_for(given: dict[str, Any]) -> dict[str, Any]:
    """The defaults that depend on the encoder: one learning rate cannot suit them all."""
    encoder = str(given.get("encoder", ""))
    if encoder in BUILT_IN:
        return {"image_size": 28, "augmentation": "none", "lr": 1e-3, "standardize": encoder != "pixels"}
    if given.get("frozen"):
        return {"lr": 1e-3}
    return {"lr": 3e-5} if re.search("vit|deit|beit|dino|swin|bert", encoder.lower()) else {}


def _method_options(method: str, given: dict[str, Any]) -> dict[str, Any]:
    """This method's options with their defaults. Other methods' are dropped, so one sweep can list both."""
    options = METHODS[method].options_model.model_validate(given).model_dump()
    if "balance" not in options and given.get("balance", "none") not in ("none", METHODS[method].balance):
        raise InputError(f"{method} has no balance option; for balanced batches use method rwy or rwg.")
    if method == "linear_probe":
        if options["l2"] and options["C"]:
            raise InputError("l2 and C both set the probe's penalty; give one of them.")
        if not options["l2"]:
            options["C"] = options["C"] or 0.01
    return options


def _content_name(location: str) -> str:
    path = Path(location).expanduser()
    if not path.exists():
        raise InputError(
            f"weights must be pretrained, random or a checkpoint file; {location} does not exist."
        )
    files = sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
    digests = "".join(_digest(file, file.stat().st_mtime_ns) for file in files)
    return "sha256:" + hashlib.sha256(digests.encode()).hexdigest()[:16]


@cache
def _digest(file: Path, modified: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
