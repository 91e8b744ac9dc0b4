"""Training only an encoder's last blocks, and computing the frozen part's output just once."""

import re
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from shiftlens.datasets.base import BuiltOnDemand
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.training import augment
from shiftlens.training.caches import cached_file
from shiftlens.training.devices import RowSource, memory_layout
from shiftlens.training.inputs import Inputs
from shiftlens.training.recipe import Recipe

# How timm and transformers name the unit that a network repeats.
_BLOCK_CLASS = re.compile("Block|Bottleneck|Residual|Layer$")
_EXAMPLE = np.arange(2)


class _Reached(Exception):
    """Ends a forward pass at the first trained block, and carries that block's input."""


class LastBlocks(nn.Module):
    """A network that is frozen, and in evaluation mode, up to its last few blocks."""

    def __init__(self, network: nn.Module, recipe: Recipe, example: Any) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False)
        blocks = _blocks(network)
        count = recipe.trained_blocks or 0
        if not 0 < count <= len(blocks):
            raise InputError(
                f"trained_blocks is {count}, but {recipe.encoder} has {len(blocks)} blocks; "
                "leave it out to train the whole network."
            )
        called = _in_order_of_use(network, example)
        later = called[called.index(blocks[-count]) :]
        self.trained = [part for module in later for part in module.modules()]  # the first is that block
        for module in later:
            module.requires_grad_(True)
        self.frozen_blocks = blocks[:-count]
        self.stand_in: Tensor | None = None  # one image, once batches hold activations in place of images
        self.stand_in_outputs: list[Any] = []  # of each frozen block

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for module in self.trained:
            module.training = mode
        return self

    def forward(self, batch: Any) -> Tensor:
        if self.stand_in is None:
            return self.network(batch)
        # A network cannot be started in its middle. So one image goes in, the frozen blocks repeat what they
        # once made of it, and the batch's activations take its place at the first trained block.
        with (
            self.trained[0].register_forward_pre_hook(lambda _, given: (batch, *given[1:])),
            ExitStack() as shortcuts,
        ):
            for block, output in zip(self.frozen_blocks, self.stand_in_outputs, strict=True):
                vars(block)["forward"] = lambda *_, known=output, **__: known
                shortcuts.callback(vars(block).pop, "forward")
            return self.network(self.stand_in)

    @torch.no_grad()
    def start_midway(self, image: Tensor) -> None:
        """From now on, batches hold activations. The values of `image` do not matter."""
        outputs: dict[nn.Module, Any] = {}
        with ExitStack() as hooks:
            for block in self.frozen_blocks:
                hooks.enter_context(block.register_forward_hook(lambda b, _, out: outputs.update({b: out})))
            self.network(image)
        self.stand_in = image
        self.stand_in_outputs = [outputs.get(block) for block in self.frozen_blocks]

    @torch.no_grad()
    def activations(self, images: Tensor) -> Tensor:
        """What the frozen part hands to the first trained block."""

        def stop(_: nn.Module, given: tuple[Tensor, ...]) -> None:
            raise _Reached(given[0])

        with self.trained[0].register_forward_pre_hook(stop):
            try:
                return self.network(images)
            except _Reached as reached:
                return reached.args[0]


def _blocks(module: nn.Module) -> list[nn.Module]:
    listed = isinstance(module, nn.Sequential | nn.ModuleList)
    found = []
    for child in module.children():
        found += [child] if listed and _BLOCK_CLASS.search(type(child).__name__) else _blocks(child)
    return found


@torch.no_grad()
def _in_order_of_use(network: nn.Module, example: Any) -> list[nn.Module]:
    called: list[nn.Module] = []
    with ExitStack() as hooks:
        for module in network.modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda module, _: called.append(module)))
        network(example)
    return list(dict.fromkeys(called))


def last_blocks(
    inputs: Inputs, network: nn.Module, recipe: Recipe, count: int, key: Any
) -> tuple[Inputs, LastBlocks]:
    """The partly frozen network and its inputs, which are cached activations wherever that is exact.

    `count` is the number of dataset rows, and `key` names them and the network's weights.
    """
    network.to(inputs.device, memory_format=memory_layout(inputs.device))  # type: ignore[call-overload]
    example = inputs.batch(_EXAMPLE, False)
    encoder = LastBlocks(network, recipe, example)
    repeatable = recipe.augmentation in ("none", "flip") and recipe.weights != "random"
    if not (inputs.lengths is None and repeatable and _starts_midway(encoder, example)):
        return inputs, encoder
    shape = count, *encoder.activations(example).shape[1:]

    def stored(flipped: bool) -> RowSource:
        def compute(rows: Ints) -> Tensor:
            images = inputs.batch(rows, False)
            return encoder.activations(images.flip(3) if flipped else images)

        path = cached_file(
            "activations",
            [key, recipe.trained_blocks, flipped],
            ".f16",
            lambda path: _write(path, shape, compute, inputs.evaluation_batch),
        )
        # A map that outlived the call would keep every page it ever touched in this process's memory.
        array = BuiltOnDemand(shape, lambda rows: np.array(np.memmap(path, np.float16, "r", 0, shape)[rows]))
        return RowSource(array, inputs.device)

    plain = stored(False)
    mirrored = stored(True) if recipe.augmentation == "flip" else None

    def batch(rows: Ints, training: bool) -> Tensor:
        return (augment.either(mirrored[rows], plain[rows]) if training and mirrored else plain[rows]).float()

    def read_ahead(rows: Ints) -> None:
        for source in filter(None, (plain, mirrored)):
            source.read_ahead(rows)

    encoder.start_midway(example[:1])
    return Inputs(batch, inputs.device, max(128, inputs.evaluation_batch), read_ahead=read_ahead), encoder


@torch.no_grad()
def _starts_midway(encoder: LastBlocks, images: Tensor) -> bool:
    """False for a network whose last blocks need more from the frozen part than the first one's input."""
    try:
        whole = encoder(images)
        activations = encoder.activations(images)
        encoder.start_midway(torch.zeros_like(images[:1]))
        resumed = encoder(activations)
        return resumed.shape == whole.shape and torch.allclose(resumed, whole, atol=1e-3, rtol=1e-3)
    except (RuntimeError, IndexError, TypeError):
        return False
    finally:
        encoder.stand_in = None


def _write(path: Path, shape: tuple[int, ...], compute: Callable[[Ints], Tensor], batch_size: int) -> None:
    with path.open("wb") as file, tqdm(total=shape[0], desc="Caching the frozen blocks", delay=2) as progress:
        if (size := 2 * np.prod(shape)) > shutil.disk_usage(path).free:
            raise InputError(
                f"The frozen blocks' activations need {size / 1e9:.1f} GB in {path.parent}; "
                "set SHIFTLENS_CACHE to a larger disk, or lower image_size or trained_blocks."
            )
        for rows in np.split(np.arange(shape[0]), range(batch_size, shape[0], batch_size)):
            values = compute(rows).half().cpu()
            if not values.isfinite().all():
                raise InputError("These activations overflow half precision; set augmentation to default.")
            file.write(values.numpy().tobytes())
            progress.update(len(rows))
