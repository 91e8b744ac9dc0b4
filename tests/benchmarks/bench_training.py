"""Encoding and training beside a plain float32 DataLoader loop, the input pipeline's share, and memory.

On a GPU it trains ResNet-50 at batch 256. On a CPU it encodes with ResNet-50 and DINOv2-small, and trains
ResNet-18 and ResNet-50. It uses Waterbirds if SHIFTLENS_DATA has it, and generated photographs otherwise.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms
from transformers import AutoModel

from shiftlens import InputError, datasets
from shiftlens.datasets.images import cached_pixels
from shiftlens.training import Recipe
from shiftlens.training.devices import has_bfloat16
from shiftlens.training.encoders import IMAGENET, Pooled
from shiftlens.training.features import fixed_features
from shiftlens.training.inputs import image_inputs
from shiftlens.training.loop import train
from shiftlens.training.models import build_model

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
WATERBIRDS = 11_788
NATIVE = has_bfloat16(torch.device(DEVICE))
SIZES = (4795, 1199) if GPU else (512, 400) if NATIVE else (64, 64)  # rows to train on, and to score
CENTRE = transforms.Resize([256, 256]), transforms.CenterCrop(224)


def photographs(folder, sizes=SIZES if GPU else (256, 400)):
    """A dataset with the training rows and, as its test split, the rows on which accuracy is compared."""
    random = np.random.default_rng(0)
    try:
        whole = datasets.load(datasets.DataSettings(dataset="waterbirds"))
        rows = np.concatenate([random.permutation(whole.rows(split))[:n] for split, n in enumerate(sizes)])
        files, y = (
            datasets.ImageFiles(whole.inputs.root, [whole.inputs.names[row] for row in rows]),
            whole.y[rows],
        )
    except InputError:
        print("Waterbirds was not found, so these are generated images.")
        y = random.integers(2, size=sum(sizes))
        for row, label in enumerate(y):
            blobs = random.integers(200, size=(24, 32, 3)) + np.array([50 * label, 0, 0])
            Image.fromarray(blobs.astype(np.uint8)).resize((500, 375)).save(folder / f"{row}.jpg")
        files = datasets.ImageFiles(folder, [f"{row}.jpg" for row in range(len(y))])
    return datasets.Dataset("bench", files, y, y, np.repeat([0, 2], sizes), ("0", "1"), ("0", "1"))


class Decoded(torch.utils.data.Dataset):
    def __init__(self, data, rows, *steps):
        self.data, self.rows = data, rows
        self.transform = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*IMAGENET)])

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        files, row = self.data.inputs, self.rows[index]
        return self.transform(Image.open(files.root / files.names[row]).convert("RGB")), self.data.y[row]


def plain(data, recipe):
    """Seconds of each epoch, and accuracy."""
    torch.manual_seed(0)
    crop = transforms.RandomResizedCrop(224, scale=(0.7, 1)), transforms.RandomHorizontalFlip()
    loader = torch.utils.data.DataLoader(
        Decoded(data, data.rows(0), *crop), recipe.batch_size, shuffle=True, num_workers=4, pin_memory=GPU
    )
    model = timm.create_model(recipe.encoder, pretrained=True, num_classes=2).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), recipe.lr, weight_decay=recipe.weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, recipe.epochs * len(loader))
    seconds = []
    for _ in range(recipe.epochs):
        started = time.perf_counter()
        for images, y in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images.to(DEVICE)), y.to(DEVICE))
            loss.backward()
            optimizer.step()
            schedule.step()
        loss.item()  # waits for a GPU
        seconds.append(time.perf_counter() - started)
    with torch.no_grad():
        batches = torch.utils.data.DataLoader(Decoded(data, data.rows(2), *CENTRE), 32)
        correct = [model.eval()(images.to(DEVICE)).argmax(dim=1).cpu() == y for images, y in batches]
    return seconds, torch.cat(correct).float().mean().item()


def ours(data, recipe):
    """Seconds of each epoch, accuracy, and the seconds that an epoch's input pipeline takes alone."""
    model, rows = build_model(data, recipe, device=DEVICE), data.rows(0)
    seconds = [epoch["seconds"] for epoch in train(model, data, rows, recipe).curves]
    accuracy = np.mean(model.logits(model.encode(data.rows(2))).argmax(axis=1) == data.y[data.rows(2)])
    started = time.perf_counter()
    for batch in np.array_split(rows, len(rows) // recipe.batch_size):
        images = model.inputs.batch(batch, True)
    images.sum().item()
    return seconds, accuracy, time.perf_counter() - started


def peak_megabytes(count):
    """Of a process that fills the byte cache with `count` images at 128 px and augments them all once."""
    image = np.zeros((128, 128, 3), np.uint8)
    pixels = cached_pixels(f"bench{count}", count, 128, lambda row, side: image)
    inputs = image_inputs(pixels, (112, 112), IMAGENET, "none", torch.device("cpu"))
    for batch in np.array_split(np.random.default_rng(0).permutation(count), count // 64):
        inputs.batch(batch, True)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory():
    for count in (WATERBIRDS, 10 * WATERBIRDS):
        command = [sys.executable, __file__, str(count)]
        peak = float(subprocess.run(command, capture_output=True, check=True).stdout)
        print(f"{count:,} images, {count * 128 * 128 * 3 / 1e9:.1f} GB decoded: peak memory {peak:.0f} MB")


def encoding(data, encoder, target):
    """Both sides load the network and decode every photograph."""
    recipe, rows = Recipe(encoder=encoder, frozen=True), np.arange(len(data.y))

    def network():
        if "/" in encoder:
            return Pooled(AutoModel.from_pretrained(encoder)).eval()
        return timm.create_model(encoder, pretrained=True, num_classes=0).eval()

    network()  # downloads it
    started, model = time.perf_counter(), network()
    with torch.no_grad():
        batches = torch.utils.data.DataLoader(Decoded(data, rows, *CENTRE), 32, num_workers=4)
        expected = torch.cat([model(images) for images, _ in batches])
    baseline = time.perf_counter() - started
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, SHIFTLENS_CACHE=empty):
        started = time.perf_counter()
        found = torch.from_numpy(np.array(fixed_features(data, recipe, "cpu")))
        seconds = time.perf_counter() - started
    print(
        f"Encoding with {encoder}: plain {len(rows) / baseline:.1f}, ours {len(rows) / seconds:.1f} images/s"
    )
    print(f"  ratio {baseline / seconds:.2f} (target with bfloat16: {target})")
    print(f"  least cosine with the plain features: {torch.cosine_similarity(found, expected).min():.5f}")


def training(data, encoder, target):
    recipe = Recipe(encoder=encoder, batch_size=256 if GPU else 32, epochs=5 if GPU else 2, validate_every=0)
    (baseline, plain_accuracy), (seconds, accuracy, pipeline) = plain(data, recipe), ours(data, recipe)
    print(f"Training {encoder} at batch {recipe.batch_size}, fastest epoch")
    print(f"  plain loop: {SIZES[0] / min(baseline):.1f} images/s, accuracy {plain_accuracy:.3f}")
    print(f"  shiftlens:  {SIZES[0] / min(seconds):.1f} images/s, accuracy {accuracy:.3f}")
    print(f"  ratio {min(baseline) / min(seconds):.2f} (target with bfloat16: {target})")
    print(f"  input pipeline: {pipeline / min(seconds):.1%} of a step (target on a CPU: under 5%)")


def speed(folder):
    data = photographs(folder, SIZES)
    hardware = torch.cuda.get_device_name() if GPU else f"CPU, {torch.get_num_threads()} threads"
    print(f"224 px on {hardware}, {'with' if NATIVE else 'without'} native bfloat16")
    if GPU:
        training(data, "resnet50", target=5)
        return
    encoding(data, "resnet50.tv_in1k", target=3)
    encoding(data, "facebook/dinov2-small", target=2.5)
    training(data, "resnet18.tv_in1k", target=2)
    training(data, "resnet50.tv_in1k", target=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["SHIFTLENS_CACHE"] = temporary
        if sys.argv[1:]:
            print(peak_megabytes(int(sys.argv[1])))
        else:
            memory()
            speed(Path(temporary))
