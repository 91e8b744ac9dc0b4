"""A user's PyTorch training as a pilot's learner: a small CNN, from scratch, on images at 32 px.

shiftlens pilot PACS --learner tests/trials/small_network.py:train_and_predict --largest 2000 --out pacs
"""

from functools import cache

import numpy as np
import torch
from PIL import Image
from torch import nn

STEPS, BATCH = 200, 64


@cache
def pixels(path):
    return torch.from_numpy(np.array(Image.open(path).convert("RGB").resize((32, 32)))).permute(2, 0, 1)


def images(rows):
    return torch.stack([pixels(path) for path in rows["path"]]) / 255


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())


def train_and_predict(train, evaluation, seed):
    torch.manual_seed(seed)
    classes, y = np.unique(train["label"], return_inverse=True)
    x, y, weight = images(train), torch.tensor(y), torch.tensor(train["weight"].to_numpy())
    model = nn.Sequential(
        block(3, 16), block(16, 32), block(32, 64), nn.Flatten(), nn.Linear(1024, len(classes))
    )
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS)
    for batch in torch.multinomial(weight, STEPS * BATCH, replacement=True).split(BATCH):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return classes[model.eval()(images(evaluation)).argmax(dim=1)]
