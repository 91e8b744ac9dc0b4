"""The `data` and `notebooks` folders, whether in a checkout or inside an installed wheel. Read-only."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]

DATA = _ROOT / "data"
NOTEBOOKS = _ROOT / "notebooks"
