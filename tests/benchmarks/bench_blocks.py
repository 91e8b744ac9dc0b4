"""Training ResNet-18's last block on cached activations, beside a plain loop that freezes the same blocks.

Times are CPU seconds of one process, or wall time on a GPU. The data is that of bench_training.py.
"""

import os
import tempfile
import time
from pathlib import Path

import timm
import torch
from bench_training import DEVICE, GPU, Decoded, photographs
from torchvision import transforms

from shiftlens.training import Recipe
from shiftlens.training.loop import train
from shiftlens.training.models import build_model

RECIPE = Recipe(image_size=160, trained_blocks=1, augmentation="none", epochs=2, validate_every=0)
clock = time.perf_counter if GPU else time.process_time


def plain_epoch(data):
    size = RECIPE.image_size
    centre = transforms.Resize([round(size * 256 / 224)] * 2), transforms.CenterCrop(size)
    images = Decoded(data, data.rows(0), *centre)
    loader = torch.utils.data.DataLoader(images, RECIPE.batch_size, shuffle=True, num_workers=4 * GPU)
    model = timm.create_model(RECIPE.encoder, pretrained=True, num_classes=2).to(DEVICE)
    model.eval().requires_grad_(False)
    trained = torch.nn.ModuleList([model.layer4[-1], model.fc]).train().requires_grad_(True)
    optimizer, started = torch.optim.AdamW(trained.parameters(), RECIPE.lr), clock()
    for _ in range(RECIPE.epochs):
        for batch, y in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(batch.to(DEVICE)), y.to(DEVICE))
            loss.backward()
            optimizer.step()
    loss.item()  # waits for a GPU
    return (clock() - started) / RECIPE.epochs


def main(folder):
    data = photographs(folder)
    rows, baseline, started = data.rows(0), plain_epoch(data), clock()
    model = build_model(data, RECIPE, device=DEVICE)
    built = clock()
    train(model, data, rows, RECIPE)
    epoch = (clock() - built) / RECIPE.epochs
    print(f"plain loop: {len(rows) / baseline:.1f} images/s")
    print(f"shiftlens:  {len(rows) / epoch:.1f} images/s")
    print(f"once, to decode and cache: {len(data.y) / (built - started):.1f} images/s")
    print(f"ratio {baseline / epoch:.2f} (target on a CPU: 3)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["SHIFTLENS_CACHE"] = temporary
        main(Path(temporary))
