"""Everything that needs a CUDA GPU, in one command: the device tests, then the speed beside a plain loop."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import bench_training

if not bench_training.GPU:
    sys.exit("torch finds no CUDA GPU here, so there is nothing to check.")
tests = Path(__file__).parents[1] / "training"
failed = subprocess.run([sys.executable, "-m", "pytest", "-q", tests, "-k", "cuda"], check=False).returncode
with tempfile.TemporaryDirectory() as temporary:
    os.environ["SHIFTLENS_CACHE"] = temporary
    bench_training.speed(Path(temporary))
sys.exit(failed)
