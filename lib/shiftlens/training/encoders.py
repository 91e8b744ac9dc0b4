"""Networks that turn a batch of inputs into one feature vector a sample."""

import inspect
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from shiftlens.errors import InputError
from shiftlens.training.recipe import Recipe
from shiftlens.training.requirements import unknown_encoder

Statistics = tuple[tuple[float, ...], tuple[float, ...]]  # mean and SD of each channel
IMAGENET: Statistics = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# What other training code, and our own checkpoints, put before an encoder's parameter names.
_PREFIXES = ("model.", "module.", "backbone.", "encoder.", "network.")
_CLASS_TOKEN = re.compile("cls|class_")


class Standardize(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, features: Tensor) -> None:
        spread = features.std(dim=0, correction=0)
        self.mean = features.mean(dim=0)
        self.scale = torch.where(spread > 1e-6, spread, 1)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.scale


class Pooled(nn.Module):
    """A transformers model's first or last token or the mean of its tokens, or the mean of a feature map."""

    def __init__(self, network: Any, pooling: str = "first") -> None:
        super().__init__()
        self.network, self.pooling = network, pooling
        resizable = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.image_options = {"interpolate_pos_encoding": True} if resizable else {}
        if network.main_input_name == "input_ids":
            self.first_sees_all = _first_token_sees_the_last(network)
        else:
            self.first_sees_all = any(_CLASS_TOKEN.search(name) for name, _ in network.named_parameters())

    def forward(self, inputs: Tensor | dict[str, Tensor]) -> Tensor:
        arguments = inputs if isinstance(inputs, dict) else {"pixel_values": inputs, **self.image_options}
        hidden = self.network(**arguments).last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3))
        if self.pooling == "first":
            if not self.first_sees_all:
                better = "last" if isinstance(inputs, dict) else "mean"
                raise InputError(
                    f"This encoder's first token does not sum up its input; set pooling to {better}."
                )
            return hidden[:, 0]
        counted = inputs["attention_mask"] if isinstance(inputs, dict) else hidden.new_ones(hidden.shape[:2])
        if self.pooling == "last":
            counted = counted - functional.pad(counted[:, 1:], (0, 1))  # padding is on the right
        return (hidden * counted[..., None]).sum(dim=1) / counted.sum(dim=1, keepdim=True).clamp(min=1)


@torch.no_grad()
def _first_token_sees_the_last(network: Any) -> bool:
    """Tried out, since decoders have no one way to say what they are."""
    texts = torch.tensor([[[2] * 7 + [last]] for last in (3, 4)], device=network.device)
    try:
        hidden = [network.eval()(ids, attention_mask=torch.ones_like(ids)).last_hidden_state for ids in texts]
    except ValueError as error:
        raise InputError(f"{type(network).__name__} cannot encode a text by itself: {error}") from error
    return not torch.allclose(hidden[0][0, 0], hidden[1][0, 0], rtol=0, atol=1e-6)


def trainable_layer(width: int, hidden: int) -> nn.Module:
    """What every method trains on fixed features. Penalties on features could do nothing without it."""
    return nn.Sequential(Standardize(width), *([nn.Linear(width, hidden), nn.ReLU()] if hidden else []))


def small_cnn(height: int, width: int, channels: int) -> nn.Module:
    cells = -(-height // 4) * -(-width // 4)
    return nn.Sequential(
        nn.Conv2d(channels, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * cells, 64),
        nn.ReLU(),
    )


def image_network(recipe: Recipe) -> tuple[nn.Module, Statistics]:
    """The network, and the normalisation that its weights expect."""
    import timm

    name = recipe.encoder.removeprefix("timm/")
    pretrained = recipe.weights == "pretrained"
    if name == "alexnet":  # the one network of the papers that timm lacks
        from torchvision.models import alexnet

        network = alexnet(weights="IMAGENET1K_V1" if pretrained else None)
        network.classifier[-1] = nn.Identity()
        return _with_file_weights(network, recipe), IMAGENET
    if "/" in name or Path(name).is_dir():
        from transformers import AutoImageProcessor

        network = transformers_network(recipe, takes="pixel_values")
        processor = from_pretrained(AutoImageProcessor, recipe)
        return network, (tuple(processor.image_mean), tuple(processor.image_std))
    if not timm.is_model(name):
        raise unknown_encoder(name, timm.list_models())
    try:
        config = timm.get_pretrained_cfg(name)
        size = {"img_size": recipe.image_size} if config and config.fixed_input_size else {}
        network = timm.create_model(name, pretrained=pretrained, num_classes=0, **size)
    except (OSError, RuntimeError) as error:
        raise _unavailable(recipe, error) from error
    statistics = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
    return _with_file_weights(network, recipe), statistics


def transformers_network(recipe: Recipe, takes: str) -> Pooled:
    from transformers import AutoConfig, AutoModel

    if recipe.weights == "pretrained":
        network = from_pretrained(AutoModel, recipe, use_safetensors=True)
    else:
        network = AutoModel.from_config(from_pretrained(AutoConfig, recipe), trust_remote_code=False)
    if network.main_input_name != takes:
        kind = "images" if takes == "pixel_values" else "text"
        raise InputError(
            f"The data holds {kind}, which {recipe.encoder} does not take; choose another encoder."
        )
    if network.config.model_type == "vit_mae":
        network.config.mask_ratio = 0.0  # it would hide three patches in four, even in evaluation
    return Pooled(_with_file_weights(network.float(), recipe), recipe.token_pooling)


def from_pretrained(kind: Any, recipe: Recipe, **options: Any) -> Any:
    try:
        return kind.from_pretrained(
            Path(recipe.encoder).expanduser().as_posix(), trust_remote_code=False, **options
        )
    except (OSError, ValueError) as error:
        raise _unavailable(recipe, error) from error


def weights_name(encoder: nn.Module, recipe: Recipe) -> str:
    """Where the starting weights came from, with the tag that timm chose if the recipe gave none."""
    if recipe.weights != "pretrained":
        return Path(recipe.weights).name
    network = getattr(encoder, "network", encoder)
    return getattr(network, "pretrained_cfg", {}).get("hf_hub_id", Path(recipe.encoder).name)


def _unavailable(recipe: Recipe, error: Exception) -> InputError:
    reason = str(error).strip().partition("\n")[0][:200]
    return InputError(
        f"Could not load {recipe.encoder}: {reason}\n"
        "Check the name and the connection, or set weights to a .safetensors file."
    )


def _with_file_weights(network: nn.Module, recipe: Recipe) -> nn.Module:
    if recipe.weights in ("pretrained", "random"):
        return network
    try:
        stored = load_file(Path(recipe.weights).expanduser())
    except (OSError, SafetensorError):
        raise InputError(
            f"{recipe.weights} is not a safetensors file. Pickled checkpoints can run code, so convert one "
            "you trust: safetensors.torch.save_file(torch.load(old, weights_only=True), new)."
        ) from None
    wanted = network.state_dict()
    prefixes = (*_PREFIXES, getattr(network, "base_model_prefix", "model") + ".")
    found = {}
    for name, tensor in stored.items():
        while name not in wanted and name.startswith(prefixes):
            name = name.partition(".")[2]
        if name in wanted and tensor.shape == wanted[name].shape:
            found[name] = tensor
    missing = [name for name in wanted.keys() - found if "num_batches" not in name and "pooler" not in name]
    if missing:
        raise InputError(
            f"{recipe.weights} does not fit {recipe.encoder}: {len(missing)} of {len(wanted)} tensors are "
            f"missing or of another shape, such as {min(missing)}. Name the encoder it was saved from."
        )
    network.load_state_dict(found, strict=False)
    return network
