"""The papers' recipes. Each names the weights that it was meant for; any setting can be overridden."""

from typing import Any

_SEPARABILITY = {"epochs": 50, "augmentation": "none", "balance": "none"}
_SEPARABILITY_RESNET = _SEPARABILITY | {
    "optimizer": "sgd",
    "lr": 5e-4,
    "weight_decay": 5e-5,
    "batch_size": 256,
    "schedule": "constant",
}
_FEATURE_LEARNING = {"weight_decay": 1e-4, "dfr": True}
_FEATURE_LEARNING_IMAGES = _FEATURE_LEARNING | {
    "encoder": "resnet50.tv_in1k",
    "optimizer": "sgd",
    "lr": 3e-3,
    "schedule": "cosine",
    "batch_size": 100,
    "epochs": 20,
}

PRESETS: dict[str, dict[str, Any]] = {
    "separability_resnet18": _SEPARABILITY_RESNET | {"encoder": "resnet18.tv_in1k"},
    "separability_resnet50": _SEPARABILITY_RESNET | {"encoder": "resnet50.tv_in1k"},
    "separability_vit": _SEPARABILITY
    | {
        "encoder": "google/vit-base-patch16-224-in21k",
        "optimizer": "adamw",
        "lr": 1e-5,
        "weight_decay": 1e-3,
        "batch_size": 128,
        "schedule": "cosine",
        "warmup": 0.1,
    },
    "feature_learning_waterbirds": _FEATURE_LEARNING_IMAGES | {"batch_size": 32, "epochs": 100},
    "feature_learning_celeba": _FEATURE_LEARNING_IMAGES,
    "feature_learning_fmow": _FEATURE_LEARNING_IMAGES | {"validate_every": 5},
    "feature_learning_cxr": _FEATURE_LEARNING_IMAGES
    | {"encoder": "densenet121.tv_in1k", "validate_every": 5},
    "feature_learning_text": _FEATURE_LEARNING
    | {
        "encoder": "google-bert/bert-base-uncased",
        "optimizer": "adamw",
        "lr": 1e-5,
        "schedule": "linear",
        "batch_size": 16,
        "epochs": 10,
    },
}


def preset_settings(name: str, method: object) -> dict[str, Any]:
    if name.startswith("separability_resnet") and method == "mmd":
        return PRESETS[name] | {"lr": 1e-3}  # the paper's one exception
    return PRESETS[name]
