"""Which of a transformer's tokens make its feature. A run's id needs it, so it is found without torch."""

import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from shiftlens.errors import InputError

_DECODER = re.compile(r"ForCausalLM|(?<!With)LMHead|GPT|Llama|Qwen|Mistral|Gemma")  # its class names
_NO_CLASS_TOKEN = re.compile("swin|siglip|ijepa|vit_mae")  # its type; MAE's is never trained to summarise
_SENTENCE_MODES = {"cls": "first", "mean": "mean", "last": "last"}


def natural_pooling(encoder: str) -> str:
    """How this transformers model, a name or a folder, was meant to be pooled: first, mean or last."""
    config = _stored_json(encoder, "config.json")
    sentences = _stored_json(encoder, "1_Pooling/config.json") if "vocab_size" in config else {}
    if config and not sentences and encoder.startswith("sentence-transformers/"):
        raise InputError(
            f"Could not fetch 1_Pooling/config.json, which says how {encoder} is pooled. "
            "Connect to the model hub once, or set pooling; most such models use mean."
        )
    # sentence-transformers writes either a flag for each mode, or the mode's name.
    chosen = " ".join(f"{key} {value}" for key, value in sentences.items() if value)
    for word, pooling in _SENTENCE_MODES.items():
        if word in chosen:
            return pooling
    if config.get("is_decoder") or _DECODER.search(str(config.get("architectures"))):
        return "last"
    return "mean" if _NO_CLASS_TOKEN.search(config.get("model_type", "")) else "first"


def _stored_json(encoder: str, name: str) -> dict[str, Any]:
    """Empty if there is no such file to be had. Loading the model then says what is wrong."""
    folder = Path(encoder).expanduser()
    path = folder / name if folder.is_dir() else _download(encoder, name)
    try:
        return json.loads(path.read_bytes()) if path else {}
    except (OSError, ValueError):
        return {}


@cache
def _download(repository: str, name: str) -> Path | None:
    with suppress(Exception):  # its kinds depend on the hub's version and on its HTTP library
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        known = try_to_load_from_cache(repository, name)  # a path, None, or a mark that there is no such file
        path = known or hf_hub_download(repository, name)
        return Path(path) if isinstance(path, str) else None
    return None
