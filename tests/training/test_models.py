from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from shiftlens import datasets
from shiftlens.cli import main
from shiftlens.datasets import TEST, TRAIN, Texts
from shiftlens.errors import InputError
from shiftlens.training import Recipe, classifier, devices, inputs, pooling
from shiftlens.training.evaluation import evaluate
from shiftlens.training.features import fixed_features
from shiftlens.training.loop import train
from shiftlens.training.models import build_model

transformers = pytest.importorskip("transformers")

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "bad", "good", "film", "no"]


def trained(dataset, rows=None, checkpoint=None, device="cpu", **settings):
    recipe, rows = Recipe(**settings), dataset.rows(TRAIN) if rows is None else rows
    model = build_model(dataset, recipe, device=device)
    history = train(model, dataset, rows, recipe, checkpoint=checkpoint)
    return model, evaluate(model, dataset, rows, recipe, history).metrics


def text_model(folder, family):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, vocab_size=len(WORDS), **TINY)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    transformers.BertTokenizer(str(folder / "vocab.txt")).save_pretrained(folder)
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
    monkeypatch.delattr(inputs, "_tokenise")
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


def test_frozen_features_are_the_encoders_and_are_extracted_once(photos, monkeypatch, tmp_path, device):
    monkeypatch.setenv("SHIFTLENS_CACHE", str(tmp_path))
    settings = {"encoder": "test_resnet", "weights": "random", "image_size": 32, "precision": "float32"}
    expected = build_model(photos, Recipe(**settings), device=device).encode(np.arange(32))
    found = fixed_features(photos, Recipe(frozen=True, **settings), device)
    assert np.allclose(found, expected, rtol=0, atol=0 if device == "cpu" else 1e-3)
    monkeypatch.delattr(classifier, "save_frozen_features")
    model, _ = trained(photos, device=device, frozen=True, method="coral", hidden=5, **settings)
    assert [tuple(weights.shape) for weights in model.parameters()] == [(5, 96), (5,), (2, 5), (2,)]


def test_an_interrupted_encoding_goes_on_where_it_stopped(photos, monkeypatch, tmp_path):
    recipe, batches = Recipe(encoder="test_resnet", weights="random", frozen=True, precision="float32"), []
    forward = classifier.Classifier.forward

    def interrupted_once(model, batch):
        if len(batch) > 1:  # one row only shows the width
            batches.append(len(batch))
            if len(batches) == 3:
                raise KeyboardInterrupt
        return forward(model, batch)

    expected = np.array(fixed_features(photos, recipe, "cpu"))
    monkeypatch.setenv("SHIFTLENS_CACHE", str(tmp_path))
    monkeypatch.setattr(classifier.Classifier, "forward", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        fixed_features(photos, recipe, "cpu")
    assert np.array_equal(fixed_features(photos, recipe, "cpu"), expected)
    assert sum(batches) == len(expected) + batches[2]


def test_mixed_precision_keeps_features_and_head_in_float32(photos):
    recipe = Recipe(encoder="small_cnn", epochs=20, validate_every=0)
    model, rows = build_model(photos, recipe, device="cpu"), photos.rows(TRAIN)
    exact = model.encode(rows)
    model.precision = "bfloat16"
    assert 0 < np.abs(model.encode(rows) - exact).max() < 0.01
    history = train(model, photos, rows, recipe)
    assert evaluate(model, photos, rows, recipe, history).metrics["adjusted_accuracy"] > 0.7


def test_no_hidden_layer_leaves_a_linear_head(vectors):
    model, metrics = trained(vectors, encoder="features", hidden=0, method="group_dro", lr=0.03)
    assert [tuple(weights.shape) for weights in model.parameters()] == [(2, 6), (2,)]
    assert metrics["adjusted_accuracy"] == pytest.approx(0.841, abs=0.03)  # Φ(1), the best there is


def hidden_states(encoder, sentences, row):
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    alone = tokenizer(sentences.inputs.first[row], sentences.inputs.second[row], return_tensors="pt")
    return transformers.AutoModel.from_pretrained(encoder)(**alone).last_hidden_state[0].detach().numpy()


def test_a_decoder_is_read_at_its_last_token(sentences, tmp_path):
    encoder, rows = text_model(tmp_path, "gpt2"), np.array([0, 5, 30])
    expected = [hidden_states(encoder, sentences, row)[-1] for row in rows]
    assert build_model(sentences, Recipe(encoder=encoder)).encode(rows) == pytest.approx(
        np.stack(expected), abs=1e-4
    )
    with pytest.raises(InputError, match="set pooling"):
        build_model(sentences, Recipe(encoder=encoder, pooling="first"))


@pytest.mark.parametrize("family", ["bloom", "mamba"])
def test_a_decoder_that_does_not_say_so_is_never_read_at_its_first_token(sentences, tmp_path, family):
    encoder = text_model(tmp_path, family)
    with pytest.raises(InputError, match="set pooling to last"):
        build_model(sentences, Recipe(encoder=encoder))
    assert build_model(sentences, Recipe(encoder=encoder, pooling="last")).encode(np.arange(32)).std(0).any()


def test_a_model_that_needs_a_second_text_is_named(sentences, tmp_path):
    with pytest.raises(InputError, match="T5Model cannot encode a text by itself"):
        build_model(sentences, Recipe(encoder=text_model(tmp_path, "t5")))


def test_a_sentence_model_whose_pooling_cannot_be_fetched_is_not_guessed_at(sentences, tmp_path, monkeypatch):
    config = Path(text_model(tmp_path, "bert"), "config.json")
    monkeypatch.setattr(pooling, "_download", lambda _, name: config if name == config.name else None)
    with pytest.raises(InputError, match="set pooling"):
        Recipe(encoder="sentence-transformers/any").identity(sentences)
    assert (
        Recipe(encoder="sentence-transformers/any", pooling="mean").identity(sentences)["pooling"] == "mean"
    )
    assert "pooling" not in Recipe(encoder="google-bert/any").identity(sentences)


@pytest.mark.parametrize(
    "stored",
    ['{"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true}', '{"pooling_mode": "mean"}'],
)
def test_a_sentence_model_is_pooled_as_it_says_under_a_new_id(sentences, tmp_path, stored):
    recipe, rows = Recipe(encoder=text_model(tmp_path, "bert"), frozen=True), np.array([0, 5, 30])
    before, _ = recipe.identity(sentences), fixed_features(sentences, recipe)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(stored)
    expected = [hidden_states(recipe.encoder, sentences, row).mean(axis=0) for row in rows]
    assert fixed_features(sentences, recipe)[rows] == pytest.approx(np.stack(expected), abs=1e-4)
    assert "pooling" not in before and recipe.identity(sentences) == before | {"pooling": "mean"}
    assert recipe.model_copy(update={"pooling": "first"}).identity(sentences) == before


@pytest.mark.parametrize("family", ["swin", "vit_mae"])
def test_swin_and_mae_give_the_mean_of_all_patches(photos, tmp_path, family):
    shape = (
        {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2}
        if family == "swin"
        else TINY
    )
    config = transformers.AutoConfig.for_model(family, image_size=16, patch_size=4, **shape)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    transformers.ViTImageProcessor().save_pretrained(tmp_path)
    model, rows = (
        build_model(photos, Recipe(encoder=str(tmp_path), image_size=16), device="cpu"),
        np.arange(3),
    )
    whole = transformers.AutoModel.from_pretrained(
        tmp_path, **({} if family == "swin" else {"mask_ratio": 0.0})
    )
    expected = whole(model.inputs.batch(rows, False)).last_hidden_state.mean(dim=1).detach().numpy()
    assert model.encode(rows) == pytest.approx(expected, abs=1e-4)


def test_a_text_model_trains_its_last_block_in_parts(sentences, tmp_path, device):
    settings = {"encoder": text_model(tmp_path, "deberta-v2"), "trained_blocks": 1, "accumulate": 2}
    before = build_model(sentences, Recipe(**settings), device=device).encoder.state_dict()
    model, _ = trained(sentences, device=device, epochs=1, precision="bfloat16", **settings)
    after = model.encoder.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed and all(".layer.0." in name for name in changed)


def test_the_first_deberta_is_refused_half_precision(sentences, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    assert build_model(sentences, Recipe(encoder=text_model(tmp_path, "deberta"))).precision == "float32"
    with pytest.raises(InputError, match="set precision to float32"):
        build_model(sentences, Recipe(encoder=text_model(tmp_path, "deberta"), precision="bfloat16"))


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("PIXELS", "try pixels"),
        ("pixel", "did you mean pixels"),
        ("resnet-18", "did you mean resnet18"),
        ("resnet18.a1_in1", "did you mean resnet18.a1_in1k"),
        ("timm/resnet19", "Unknown encoder"),
        ("~/no/such/model", "is not a folder"),
    ],
)
def test_a_dry_run_refuses_an_encoder_that_cannot_exist(tmp_path, capsys, encoder, message):
    (tmp_path / "s.yml").write_text(f"version: 1\nsettings: {{encoder: '{encoder}'}}\n")
    assert main(["sweep", str(tmp_path / "s.yml"), "--dry-run"]) == 2
    assert message in capsys.readouterr().err


def test_no_timm_name_is_refused_for_its_capitals():
    assert all(name == name.lower() for name in timm.list_models())


def test_a_checkpoint_may_be_under_the_home_folder(vectors, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    trained(vectors, checkpoint="~/run.safetensors", encoder="features", epochs=1)
    assert (tmp_path / "run.safetensors").exists()


def test_a_pair_of_texts_is_encoded_once_and_known_by_both_in_their_order(sentences, encoded, tmp_path):
    model, four = text_model(tmp_path, "bert"), sentences.subset(np.arange(4))

    def of_texts(*columns):
        return np.array(
            fixed_features(replace(four, inputs=Texts(*columns)), Recipe(encoder=model, frozen=True), "cpu")
        )

    first = of_texts(["good", "bad", "no", "the"], ["film"] * 4)
    second = of_texts(["bad", "film", "good", "the"], ["film", "good", "no", "film"])
    assert encoded == [4, 2]
    assert np.array_equal(second[[0, 3]], first[[1, 3]])
    of_texts(["good", "bad", "no", "the"])
    assert encoded == [4, 2, 4]
