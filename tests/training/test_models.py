import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from shiftlens import datasets
from shiftlens.datasets import TEST, TRAIN
from shiftlens.errors import InputError
from shiftlens.training import Recipe, models, tokens
from shiftlens.training.evaluation import evaluate
from shiftlens.training.features import fixed_features
from shiftlens.training.loop import train
from shiftlens.training.models import build_model

transformers = pytest.importorskip("transformers")

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "bad", "good", "film", "no"]


def trained(dataset, rows=None, checkpoint=None, **settings):
    recipe, rows = Recipe(**settings), dataset.rows(TRAIN) if rows is None else rows
    model = build_model(dataset, recipe, device="cpu")
    history = train(model, dataset, rows, recipe, checkpoint=checkpoint)
    return model, evaluate(model, dataset, rows, recipe, history).metrics


def text_model(folder, family):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, vocab_size=len(WORDS), **TINY)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: index for index, word in enumerate(WORDS)}).save_pretrained(
        folder
    )
    return str(folder)


@pytest.mark.parametrize("encoder", ["small_cnn", "pixels"])
def test_encoders_without_weights_learn_real_digits(encoder):
    settings = datasets.DataSettings(counts=[250] * 4, evaluate_on="validation")
    dataset = datasets.load(settings)
    _, metrics = trained(dataset, datasets.training_rows(dataset, settings, 0), encoder=encoder, epochs=4)
    assert metrics["worst_group_accuracy"] > 0.8


@pytest.mark.parametrize(
    ("encoder", "size", "width", "mean"),
    [("densenet121", 32, 1024, 0.485), ("test_vit", 32, 64, 0.5), ("alexnet", 64, 4096, 0.485)],
)
def test_image_families_take_any_size_with_their_own_normalisation(photos, encoder, size, width, mean):
    model = build_model(photos, Recipe(encoder=encoder, weights="random", image_size=size), device="cpu")
    assert model.encode(np.arange(2)).shape == (2, width)
    side, row = round(size * 256 / 224), np.arange(1)
    red = photos.inputs.pixels(side)[row][0, side // 2, side // 2, 0] / 255
    found = model.inputs.batch(row, False)[0, 0, size // 2, size // 2]
    assert found == pytest.approx((red - mean) / (0.5 if mean == 0.5 else 0.229), abs=1e-5)


def test_a_vit_in_transformers_format_trains_at_another_size(photos, tmp_path):
    torch.manual_seed(0)
    transformers.ViTModel(transformers.ViTConfig(image_size=32, patch_size=8, **TINY)).save_pretrained(
        tmp_path
    )
    transformers.ViTImageProcessor(image_mean=[0.0] * 3, image_std=[2.0] * 3).save_pretrained(tmp_path)
    model, metrics = trained(
        photos, encoder=str(tmp_path), image_size=16, lr=0.01, epochs=15, validate_every=0
    )
    assert metrics["worst_group_accuracy"] == 1
    images = model.inputs.batch(np.arange(16), False)
    assert 0 <= images.min() < 0.4 < images.max() <= 0.5


@pytest.mark.parametrize("family", ["bert", "deberta", "deberta-v2"])
def test_text_models_learn_and_padding_changes_nothing(sentences, family, tmp_path):
    encoder = text_model(tmp_path, family)
    model, metrics = trained(sentences, encoder=encoder, lr=0.005, epochs=15, batch_size=8, method="rwg")
    assert metrics["worst_group_accuracy"] == 1
    rows, tokenizer = sentences.rows(TEST), transformers.AutoTokenizer.from_pretrained(encoder)
    for row, features in zip(rows, model.encode(rows), strict=True):
        alone = tokenizer(sentences.inputs.first[row], sentences.inputs.second[row], return_tensors="pt")
        assert features == pytest.approx(model(dict(alone))[0].detach().numpy(), abs=1e-4)


def test_text_is_tokenised_once_and_cut_to_max_tokens(sentences, tmp_path, monkeypatch):
    recipe = Recipe(encoder=text_model(tmp_path, "bert"), max_tokens=7)
    build_model(sentences, recipe)
    monkeypatch.delattr(tokens, "_tokenise")
    assert build_model(sentences, recipe).inputs.lengths.max() == 7


def test_weights_load_from_a_file_and_from_a_finished_run(photos, tmp_path):
    source, settings = timm.create_model("test_resnet").eval(), {"encoder": "test_resnet", "image_size": 32}
    file, checkpoint = tmp_path / "weights.safetensors", tmp_path / "run.safetensors"
    save_file({f"module.{name}": tensor for name, tensor in source.state_dict().items()}, file)
    model, rows = build_model(photos, Recipe(weights=str(file), **settings), device="cpu"), np.arange(4)
    source.reset_classifier(0)
    assert model.encode(rows) == pytest.approx(
        source(model.inputs.batch(rows, False)).detach().numpy(), abs=1e-5
    )
    tuned, _ = trained(photos, checkpoint=checkpoint, weights=str(file), epochs=1, **settings)
    again = build_model(photos, Recipe(weights=str(checkpoint), **settings), device="cpu")
    assert np.array_equal(again.encode(rows), tuned.encode(rows))


def test_unusable_encoders_weights_and_devices_are_named(photos, tmp_path):
    torch.save({}, tmp_path / "old.pth")
    save_file({"conv1.weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    for settings, message in [
        ({"encoder": "resnet-18"}, "Unknown encoder"),
        ({"encoder": "resnet18.nothing"}, "Could not load"),
        ({"weights": str(tmp_path / "old.pth")}, "not a safetensors file"),
        ({"weights": str(tmp_path / "other.safetensors")}, "does not fit test_resnet"),
        ({"encoder": text_model(tmp_path / "bert", "bert")}, "holds images"),
    ]:
        with pytest.raises(InputError, match=message):
            build_model(photos, Recipe(**{"encoder": "test_resnet"} | settings))
    with pytest.raises(InputError, match="not available"):
        build_model(photos, Recipe(), device="gpu")


def test_frozen_features_are_the_encoders_and_are_extracted_once(photos, monkeypatch):
    settings = {"encoder": "test_resnet", "weights": "random", "image_size": 32}
    expected = build_model(photos, Recipe(**settings), device="cpu").encode(np.arange(32))
    assert np.array_equal(fixed_features(photos, Recipe(frozen=True, **settings), "cpu"), expected)
    monkeypatch.delattr(models, "save_frozen_features")
    model, _ = trained(photos, frozen=True, method="coral", hidden=5, **settings)
    assert [tuple(weights.shape) for weights in model.parameters()] == [(5, 96), (5,), (2, 5), (2,)]


def test_mixed_precision_keeps_features_and_head_in_float32(photos):
    recipe = Recipe(encoder="small_cnn", epochs=20, validate_every=0)
    model, rows = build_model(photos, recipe, device="cpu"), photos.rows(TRAIN)
    exact = model.encode(rows)
    model.mixed_precision = True
    assert 0 < np.abs(model.encode(rows) - exact).max() < 0.01
    history = train(model, photos, rows, recipe)
    assert evaluate(model, photos, rows, recipe, history).metrics["adjusted_accuracy"] > 0.7
