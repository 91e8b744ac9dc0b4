"""The model that a recipe asks for: a whole network, or one layer on fixed features."""

from shiftlens.datasets.base import Dataset
from shiftlens.training import encoders
from shiftlens.training.blocks import last_blocks
from shiftlens.training.classifier import Classifier, choose_device, choose_precision, network_for, seeded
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
        precision = choose_precision(dataset, recipe, device) if features is None else "float32"
        return Classifier(inputs, encoder, len(dataset.class_names), precision)
