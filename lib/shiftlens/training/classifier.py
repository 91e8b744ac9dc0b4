"""A classifier: the dataset's inputs, an encoder and a linear head."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from tqdm import tqdm

from shiftlens.datasets.base import Dataset, Images, Texts, notice
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.storage import replacing
from shiftlens.training import devices, encoders
from shiftlens.training.caches import decoded_images
from shiftlens.training.devices import memory_layout
from shiftlens.training.inputs import Inputs, image_inputs, text_inputs
from shiftlens.training.pooling import _stored_json
from shiftlens.training.recipe import Recipe


class Classifier(nn.Module):
    """`model(batch)` gives features, and `model.head` turns them into logits. `build_model` makes one.

    The encoder computes in `precision`, such as "bfloat16". Features, head and losses are always float32.
    """

    def __init__(self, inputs: Inputs, encoder: nn.Module, n_classes: int, precision: str) -> None:
        super().__init__()
        self.inputs, self.precision = inputs, precision
        self.encoder = encoder.to(inputs.device, memory_format=memory_layout(inputs.device))  # type: ignore[call-overload]
        with torch.no_grad():
            width = self.eval()(inputs.batch(np.zeros(1, dtype=np.int64), False)).shape[1]
        self.head = nn.Linear(width, n_classes).to(inputs.device)

    def forward(self, batch: Tensor | dict[str, Tensor]) -> Tensor:
        kind = getattr(torch, self.precision)
        with nullcontext() if kind == torch.float32 else torch.autocast(self.inputs.device.type, kind):
            return self.encoder(batch).float()

    def in_parts(self, batch: Any, parts: int, seed: int = 0) -> Tensor:
        """The batch's features, with the memory of one of `parts` equal parts of it.

        A loss still sees the whole batch: each part runs again in the backward pass, where gradients add up.
        `seed` gives both passes the same dropout, which torch would not see to on MPS.
        """
        named = isinstance(batch, dict)
        size = len(batch["input_ids"] if named else batch)
        if (parts := min(parts, size // 2)) <= 1:  # batch norm needs two samples
            return self(batch)
        cuts = [slice(size * part // parts, size * (part + 1) // parts) for part in range(parts)]
        pieces = [
            {name: values[cut] for name, values in batch.items()} if named else batch[cut] for cut in cuts
        ]

        def features(part: int, piece: Any) -> Tensor:
            with seeded(self.inputs.device, seed, part):
                return self(piece)

        options: dict[str, Any] = {"use_reentrant": False, "preserve_rng_state": False}
        options["context_fn"] = lambda: (nullcontext(), self._keeping_statistics())
        return torch.cat([checkpoint(features, *numbered, **options) for numbered in enumerate(pieces)])

    @contextmanager
    def _keeping_statistics(self) -> Iterator[None]:
        """Batch norm has seen these samples once already."""
        momenta: dict[Any, Any] = {
            part: part.momentum for part in self.modules() if hasattr(part, "momentum")
        }
        try:
            for norm in momenta:
                norm.momentum = 0.0
            yield
        finally:
            for norm, momentum in momenta.items():
                norm.momentum = momentum

    @torch.no_grad()
    def encode(self, rows: Ints, out: NDArray | None = None) -> NDArray[np.float32]:
        """The features of these dataset rows in evaluation mode, without augmentation.

        Any `out` gets them, in its batches that still hold a NaN.
        """
        self.eval()
        lengths, size = self.inputs.lengths, self.inputs.evaluation_batch
        order = np.arange(len(rows)) if lengths is None else np.argsort(lengths[rows], kind="stable")
        out = np.full((len(rows), self.head.in_features), np.nan, np.float32) if out is None else out
        batches = np.split(order, range(size, len(rows), size))
        batches = [batch for batch in batches if np.isnan(out[batch]).any()]
        for positions in tqdm(batches, "Encoding", unit="batch", delay=5, mininterval=2, leave=False):
            out[positions] = self(self.inputs.batch(rows[positions], False)).cpu().numpy()
        return out

    @torch.no_grad()
    def logits(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """The head's outputs, a column for each class, for features from `encode`."""
        return self.head(torch.from_numpy(features).to(self.inputs.device)).cpu().numpy()


def save_frozen_features(dataset: Dataset, recipe: Recipe, device: str | None, path: Path) -> None:
    """From seed 0, since runs with any seed and on any device share the file."""
    chosen = choose_device(device)
    precision = choose_precision(dataset, recipe, device)
    with seeded(chosen, 0):
        model = Classifier(*network_for(dataset, recipe, chosen), len(dataset.class_names), precision)
    for layer in model.encoder.modules():
        if type(layer) in (nn.Conv2d, nn.Linear):
            layer.to(getattr(torch, precision))  # once, where autocast would do it for every batch
    unfinished = path.with_suffix(".unfinished")  # an interrupted call goes on from it
    if not unfinished.exists():
        with replacing(unfinished) as new:
            np.lib.format.open_memmap(new, "w+", np.float32, (len(dataset.y), model.head.in_features))[:] = (
                np.nan
            )
    out = np.load(unfinished, mmap_mode="r+")
    is_finite = np.isfinite(model.encode(np.arange(len(out)), out).sum())
    out.flush()
    del model, out
    unfinished.replace(path)
    if not is_finite:
        raise InputError(f"{recipe.encoder} gave features that are not finite in {precision}; try float32.")
    torch.cuda.empty_cache()  # other processes will train on this card


def choose_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError):
        raise InputError(f"Device {name!r} is not available here; use cpu, or cuda:N with a GPU.") from None


def choose_precision(dataset: Dataset, recipe: Recipe, device: str | None) -> str:
    """The recipe's precision, with auto resolved for this device."""
    config = _stored_json(recipe.encoder, "config.json") if recipe.uses_transformers(dataset) else {}
    if config.get("model_type") == "deberta":  # it masks with a number that neither half type can hold
        if recipe.precision not in ("auto", "float32"):
            raise InputError(f"{recipe.encoder} cannot run in {recipe.precision}; set precision to float32.")
        return "float32"
    chosen = choose_device(device)
    if recipe.precision == "bfloat16" and chosen.type == "cpu" and not devices.has_bfloat16(chosen):
        notice("This processor only emulates bfloat16, so precision float32 would be many times as fast.")
    if recipe.precision != "auto":
        return recipe.precision
    # There is little time to save on a tiny network, or on a single pass on a GPU.
    cheap = recipe.encoder == "small_cnn" if chosen.type == "cpu" else recipe.fixed_features
    return "bfloat16" if devices.has_bfloat16(chosen) and not cheap else "float32"


@contextmanager
def seeded(device: torch.device, *keys: int) -> Iterator[np.random.Generator]:
    """Makes torch's draws, and the yielded generator's, a function of `keys`. The caller's state is kept."""
    generator = np.random.default_rng(keys)
    seed = int(generator.integers(2**63))
    gpus = [] if device.type in ("cpu", "meta") else [device]
    with torch.random.fork_rng(gpus, device_type=device.type if gpus else "cpu"):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed every other GPU too
        for gpu in gpus:
            torch.get_device_module(gpu).set_rng_state(
                torch.Generator(gpu).manual_seed(seed).get_state(), gpu
            )
        yield generator


def network_for(dataset: Dataset, recipe: Recipe, device: torch.device) -> tuple[Inputs, nn.Module]:
    if isinstance(dataset.inputs, Texts):
        pooled = encoders.transformers_network(recipe, takes="input_ids")
        limit = getattr(pooled.network.config, "max_position_embeddings", recipe.max_tokens)
        return text_inputs(dataset, dataset.inputs, recipe, limit, device), pooled
    if recipe.encoder == "small_cnn":
        pixels = decoded_images(dataset, cast(Images, dataset.inputs), recipe)
        _, height, width, channels = pixels.shape
        inputs = image_inputs(pixels, (height, width), ((0.0,), (1.0,)), recipe.augmentation, device)
        return inputs, encoders.small_cnn(height, width, channels)
    network, statistics = encoders.image_network(recipe)
    pixels = decoded_images(dataset, cast(Images, dataset.inputs), recipe)
    size = recipe.image_size
    return image_inputs(pixels, (size, size), statistics, recipe.augmentation, device), network
