"""The model that a recipe asks for: a whole network, or one layer on fixed features."""

import torch

from shiftlens.datasets.base import Dataset
from shiftlens.training import encoders
from shiftlens.training.blocks import last_blocks
from shiftlens.training.classifier import Classifier, choose_device, network_for, seeded
from shiftlens.training.features import fixed_features
from shiftlens.training.inputs import vector_inputs
from shiftlens.training.recipe import Recipe
from shiftlens.training.requirements import check_encoder


def build_model(dataset: Dataset, recipe: Recipe, seed: int = 0, device: str | None = None) -> Classifier:
    """An untrained classifier for this dataset, on a GPU if there is one and no `device` is named."""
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
        fast = (
            features is None
            and chosen.type == "cuda"
            and torch.cuda.is_bf16_supported(including_emulation=False)
        )
        return Classifier(inputs, encoder, len(dataset.class_names), mixed_precision=fast)
