"""The model that a recipe asks for: a whole network, or one layer on fixed features."""

import torch
from torch import nn

from shiftlens.datasets.base import Dataset
from shiftlens.errors import InputError
from shiftlens.training import encoders
from shiftlens.training.blocks import last_blocks
from shiftlens.training.classifier import Classifier, choose_device, network_for, seeded
from shiftlens.training.features import fixed_features
from shiftlens.training.inputs import vector_inputs
from shiftlens.training.recipe import Recipe
from shiftlens.training.requirements import check_encoder


def build_model(dataset: Dataset, recipe: Recipe, seed: int = 0, device: str | None = None) -> Classifier:
    """An untrained classifier for this dataset: the recipe's encoder with a new linear head.

    Args:
        dataset: Gives the inputs and the number of classes.
        recipe: Names the encoder, its weights and how much of it trains.
        seed: Decides the weights that start at random.
        device: Such as "cpu", "cuda:1" or "mps". By default a CUDA GPU, if there is one.

    The first call for a dataset fills the cache with its decoded images, tokens or frozen features.
    """
    check_encoder(recipe, dataset)
    chosen = choose_device(device)
    features = fixed_features(dataset, recipe, device) if recipe.fixed_features else None
    with seeded(chosen, seed):
        if features is None:
            inputs, encoder = network_for(dataset, recipe, chosen)
            if recipe.trained_blocks:
                key = [dataset.inputs.fingerprint, recipe.encoder_identity(dataset)]
                inputs, encoder = last_blocks(inputs, encoder, recipe, len(dataset.y), key)
        else:
            inputs = vector_inputs(features, chosen)
            encoder = encoders.trainable_layer(features.shape[1], recipe.hidden)
        half = _half_type(recipe, encoder, chosen)
        return Classifier(inputs, encoder, len(dataset.class_names), bool(half), half or torch.bfloat16)


def _half_type(recipe: Recipe, encoder: nn.Module, device: torch.device) -> torch.dtype | None:
    """None for float32."""
    if recipe.fixed_features or recipe.precision == "float32":
        return None
    # The first DeBERTa fills its attention mask with a number that neither half type can hold.
    overflows = any(type(part).__name__ == "DebertaModel" for part in encoder.modules())
    if recipe.precision == "auto":
        fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if fast and not overflows else None
    if overflows:
        raise InputError(f"{recipe.encoder} cannot run in {recipe.precision}; set precision to float32.")
    return getattr(torch, recipe.precision)
