"""Training speed beside a plain float32 DataLoader loop, the input pipeline's share of a step, and memory.

On a GPU it trains ResNet-50 at batch 256. On a CPU it trains ResNet-18 at 112 px on a few batches. It uses
Waterbirds if SHIFTLENS_DATA has it, and generated photographs otherwise.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms

from shiftlens import InputError, datasets
from shiftlens.datasets.images import cached_pixels
from shiftlens.training import Recipe
from shiftlens.training.encoders import IMAGENET
from shiftlens.training.inputs import image_inputs
from shiftlens.training.loop import train
from shiftlens.training.models import build_model

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
WATERBIRDS = 11_788
if GPU:
    RECIPE, SIZES = Recipe(encoder="resnet50", batch_size=256, epochs=5, validate_every=0), (4795, 1199)
else:
    RECIPE, SIZES = Recipe(image_size=112, batch_size=32, epochs=2, validate_every=0), (256, 400)


def photographs(folder):
    """A dataset with the training rows and, as its test split, the rows on which accuracy is compared."""
    random = np.random.default_rng(0)
    try:
        whole = datasets.load(datasets.DataSettings(dataset="waterbirds"))
        rows = np.concatenate([random.permutation(whole.rows(split))[:n] for split, n in enumerate(SIZES)])
        files, y = (
            datasets.ImageFiles(whole.inputs.root, [whole.inputs.names[row] for row in rows]),
            whole.y[rows],
        )
    except InputError:
        print("Waterbirds was not found, so these are generated images.")
        y = random.integers(2, size=sum(SIZES))
        for row, label in enumerate(y):
            blobs = random.integers(200, size=(24, 32, 3)) + np.array([50 * label, 0, 0])
            Image.fromarray(blobs.astype(np.uint8)).resize((500, 375)).save(folder / f"{row}.jpg")
        files = datasets.ImageFiles(folder, [f"{row}.jpg" for row in range(len(y))])
    return datasets.Dataset("bench", files, y, y, np.repeat([0, 2], SIZES), ("0", "1"), ("0", "1"))


class Decoded(torch.utils.data.Dataset):
    def __init__(self, data, rows, *steps):
        self.data, self.rows = data, rows
        self.transform = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*IMAGENET)])

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        files, row = self.data.inputs, self.rows[index]
        return self.transform(Image.open(files.root / files.names[row]).convert("RGB")), self.data.y[row]


def plain(data):
    """Seconds of each epoch, and accuracy."""
    torch.manual_seed(0)
    size = RECIPE.image_size
    crop = transforms.RandomResizedCrop(size, scale=(0.7, 1)), transforms.RandomHorizontalFlip()
    loader = torch.utils.data.DataLoader(
        Decoded(data, data.rows(0), *crop), RECIPE.batch_size, shuffle=True, num_workers=4, pin_memory=GPU
    )
    model = timm.create_model(RECIPE.encoder, pretrained=True, num_classes=2).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), RECIPE.lr, weight_decay=RECIPE.weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, RECIPE.epochs * len(loader))
    seconds = []
    for _ in range(RECIPE.epochs):
        started = time.perf_counter()
        for images, y in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images.to(DEVICE)), y.to(DEVICE))
            loss.backward()
            optimizer.step()
            schedule.step()
        loss.item()  # waits for a GPU
        seconds.append(time.perf_counter() - started)
    centre = transforms.Resize([round(size * 256 / 224)] * 2), transforms.CenterCrop(size)
    with torch.no_grad():
        batches = torch.utils.data.DataLoader(Decoded(data, data.rows(2), *centre), 32)
        correct = [model.eval()(images.to(DEVICE)).argmax(dim=1).cpu() == y for images, y in batches]
    return seconds, torch.cat(correct).float().mean().item()


def ours(data):
    """Seconds of each epoch, accuracy, and the seconds that an epoch's input pipeline takes alone."""
    model, rows = build_model(data, RECIPE, device=DEVICE), data.rows(0)
    seconds = [epoch["seconds"] for epoch in train(model, data, rows, RECIPE).curves]
    accuracy = np.mean(model.logits(model.encode(data.rows(2))).argmax(axis=1) == data.y[data.rows(2)])
    started = time.perf_counter()
    for batch in np.array_split(rows, len(rows) // RECIPE.batch_size):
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


def speed(folder):
    data = photographs(folder)
    (baseline, plain_accuracy), (seconds, accuracy, pipeline) = plain(data), ours(data)
    hardware = torch.cuda.get_device_name() if GPU else f"CPU, {torch.get_num_threads()} threads"
    print(f"{RECIPE.encoder} at {RECIPE.image_size} px, batch {RECIPE.batch_size}, {hardware}; fastest epoch")
    print(f"plain loop: {SIZES[0] / min(baseline):.1f} images/s, accuracy {plain_accuracy:.3f}")
    print(f"shiftlens:  {SIZES[0] / min(seconds):.1f} images/s, accuracy {accuracy:.3f}")
    print(f"ratio {min(baseline) / min(seconds):.2f} (target {5 if GPU else 1})")
    print(f"input pipeline: {pipeline / min(seconds):.1%} of a step (target on a CPU: under 5%)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["SHIFTLENS_CACHE"] = temporary
        if sys.argv[1:]:
            print(peak_megabytes(int(sys.argv[1])))
        else:
            memory()
            speed(Path(temporary))
