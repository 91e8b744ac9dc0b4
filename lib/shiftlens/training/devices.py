"""Using a device well: its precision, its memory, and moving arrays to it without making it wait."""

import ctypes
import platform
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shiftlens.datasets.base import Gatherable
from shiftlens.groups import Ints

_GPU_SHARE = 0.25  # of its free memory that one array may take
_BLOCK = 1024
_CHANNELS_FIRST = {"mps"}  # channels last is faster, but there it gives batch norm wrong gradients
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # glibc's malloc.h


def has_bfloat16(device: torch.device) -> bool:
    """Natively. Emulated bfloat16 is slower than float32."""
    if device.type == "cpu":  # processors with AMX have this flag too; the kernels are oneDNN's
        return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def reusing_memory(device: torch.device) -> Iterator[None]:
    """glibc gives each large tensor back to the system, so every step would fault the same pages in again."""
    if device.type != "cpu" or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_MAX, 2**16)  # the default
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)  # the most that glibc chooses itself
        libc.malloc_trim(0)


def on_device(values: NDArray | Tensor, device: torch.device) -> Tensor:
    """CUDA copies pinned memory in the background. MPS must wait, or it may read a freed temporary."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def memory_layout(device: torch.device) -> torch.memory_format:
    return torch.contiguous_format if device.type in _CHANNELS_FIRST else torch.channels_last


class RowSource:
    """An array's rows as tensors on a device. It moves to a GPU whole if it fits, or else by batch."""

    def __init__(self, array: Gatherable, device: torch.device) -> None:
        self.array, self.device = array, device
        self.held = self._whole() if device.type == "cuda" else None
        self.reader = ThreadPoolExecutor(1)
        self.reading: dict[bytes, Future[NDArray]] = {}

    def read_ahead(self, rows: Ints) -> None:
        """Start to read these rows, which will be asked for soon. A CPU has no idle time to do it in."""
        if self.held is None and self.device.type != "cpu":
            self.reading[rows.tobytes()] = self.reader.submit(self.array.__getitem__, rows)

    def __getitem__(self, rows: Ints) -> Tensor:
        if self.held is not None:
            return self.held[on_device(rows, self.device)]
        started = self.reading.pop(rows.tobytes(), None)
        return on_device(started.result() if started else self.array[rows], self.device)

    def _whole(self) -> Tensor | None:
        count = self.array.shape[0]
        first = torch.from_numpy(self.array[np.arange(1)])
        if count * first.nbytes > _GPU_SHARE * torch.cuda.mem_get_info(self.device)[0]:
            return None
        held = torch.empty(self.array.shape, dtype=first.dtype, device=self.device)
        for start in range(0, count, _BLOCK):
            block = held[start : start + _BLOCK]
            block.copy_(torch.from_numpy(self.array[start + np.arange(len(block))]))
        return held
