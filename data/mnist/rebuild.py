"""Rebuild threes_and_fives.npz from the folder that holds MNIST's four gzipped IDX files."""

import gzip
import sys
from pathlib import Path

import numpy as np


def read_idx(folder: Path, kind: str, header_bytes: int) -> np.ndarray:
    files = [gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes()) for part in ("train", "t10k")]
    return np.concatenate([np.frombuffer(file, np.uint8, offset=header_bytes) for file in files])


if __name__ == "__main__":
    source = Path(sys.argv[1])
    images = read_idx(source, "images-idx3", 16).reshape(-1, 28, 28)
    labels = read_idx(source, "labels-idx1", 8)
    target = Path(__file__).with_name("threes_and_fives.npz")
    np.savez_compressed(target, threes=images[labels == 3], fives=images[labels == 5])
