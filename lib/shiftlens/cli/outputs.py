"""A command's files in a folder that may hold the user's own."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from shiftlens.errors import InputError
from shiftlens.storage import replacing, require_version, write_text

VERSION = 1
_WRITTEN = ".shiftlens.json"


class Outputs:
    """Make it before the work, so that a clash shows at once. `names` are all that the command may write."""

    def __init__(self, out: Path, names: Sequence[str]) -> None:
        self.out, self.names = out, names
        out.mkdir(parents=True, exist_ok=True)
        self._require_ours()

    def write(self, contents: Mapping[str, bytes]) -> None:
        """These replace all the files of an earlier call, once every one of them has been written."""
        hashes = self._require_ours()
        new = {name: _hash(data) for name, data in contents.items()}
        # Until the last is in place, a file may be either the old or the new one.
        self._save(hashes | {name: [*hashes.get(name, []), sha] for name, sha in new.items()})
        with ExitStack() as stack:
            for name, data in contents.items():
                stack.enter_context(replacing(self.out / name)).write_bytes(data)
            for name in set(self.names) - set(contents):
                (self.out / name).unlink(missing_ok=True)
        others = {name: known_hashes for name, known_hashes in hashes.items() if name not in self.names}
        self._save(others | {name: [sha] for name, sha in new.items()})
        print(*(f"Wrote {self.out / name}" for name in contents), sep="\n")

    def _require_ours(self) -> dict[str, list[str]]:
        """Returns the hashes of what we wrote, by name."""
        try:
            stored = json.loads((self.out / _WRITTEN).read_bytes())
            require_version(self.out / _WRITTEN, stored["version"], VERSION)
            hashes = dict(stored["files"])
        except (FileNotFoundError, json.JSONDecodeError, KeyError, TypeError):
            hashes = {}
        for file in (self.out / name for name in self.names):
            if file.exists() and _hash(file.read_bytes()) not in hashes.get(file.name, []):
                raise InputError(
                    f"{file} is not as this command wrote it, and would be lost. Move it, or change --out."
                )
        return hashes

    def _save(self, hashes: dict[str, list[str]]) -> None:
        write_text(self.out / _WRITTEN, json.dumps({"version": VERSION, "files": hashes}))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
