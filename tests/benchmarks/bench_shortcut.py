"""Finding a shortcut and spreading 60 tags over 100,000 embeddings of 768 numbers, beside a PCA of them.

python tests/benchmarks/bench_shortcut.py
"""

import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import shiftlens as sl

ROWS, WIDTH = 100_000, 768
find_shortcut = sl.find_shortcut  # naming it imports it


def timed(call, *arguments, **options):
    started = time.process_time()
    return call(*arguments, **options), time.process_time() - started


if __name__ == "__main__":
    random = np.random.default_rng(0)
    y = random.integers(2, size=ROWS)
    a = y ^ (random.random(ROWS) < 0.05)
    x = random.standard_normal((ROWS, WIDTH), np.float32)
    x[:, :40] += 0.5 * y[:, None]
    x[:, 40:80] += 0.8 * a[:, None]
    print(f"PCA of all rows to 128 components: {timed(PCA(128).fit_transform, x)[1]:.1f} s")
    with TemporaryDirectory() as folder:
        file, sheet = Path(folder, "rows.npz"), Path(folder, "tags.csv")
        np.savez(file, features=x, y=y)
        for kind, data in {".npz": file, "A column of vectors": pd.DataFrame({"x": list(x), "y": y})}.items():
            found, finding = timed(find_shortcut, data)
            sheet.unlink(missing_ok=True)
            asked = found.rows_to_tag(60, sheet).index
            pd.read_csv(sheet).assign(attribute=a[asked]).to_csv(sheet, index=False)
            del found
            found, spreading = timed(find_shortcut, data, tag_sheet=sheet)
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(f"{kind}: finding {finding:.1f} s, with spreading {spreading:.1f} s; {memory:.2f} GB")
            assert found.tags.confirmed
            del found
