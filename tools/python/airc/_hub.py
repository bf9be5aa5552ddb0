"""Finds a checkpoint's folder, on disk or on the Hugging Face Hub."""

import glob
from pathlib import Path
from typing import Any

from airc._command import Error, PathLike
from airc._progress import is_watched
from airc._text_files import is_gguf, read_config

SMALL_FILES = [
    "config.json",
    "generation_config.json",
    "adapter_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/default.jinja",
]


def download_bar() -> Any:
    """The Hub's own also writes to a pipe."""
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **(options if is_watched() else options | {"disable": True}))

    return Bar


def download(name: str, revision: str | None) -> Path:
    """A repository may hold several sets of weights, so each file says which to fetch next."""
    from huggingface_hub import snapshot_download

    def get(files: list[str], commit: str | None) -> Path:
        patterns = [glob.escape(file) for file in files]
        return Path(snapshot_download(name, revision=commit, allow_patterns=patterns, tqdm_class=download_bar()))

    folder = get(SMALL_FILES, revision)
    named = read_config(folder / "config.json").get("transformers_weights")
    candidates = [str(named)] if named else ["model.safetensors", "model.safetensors.index.json"]
    get(candidates, folder.name)
    weights = next((folder / file for file in candidates if (folder / file).exists()), None)
    if weights and weights.suffix == ".json" and isinstance(shards := read_config(weights).get("weight_map"), dict):
        get(sorted({str(shard) for shard in shards.values()}), folder.name)
    return folder


def fetch(model: PathLike, revision: str | None) -> Path:
    if Path(model).exists() or not isinstance(model, str) or model.startswith((".", "/", "~")):
        path = Path(model).expanduser()
        if not path.is_dir() and not (path.is_file() and is_gguf(path)):
            raise Error(f"{model}: this is not a folder with config.json and safetensors, nor a GGUF file")
        return Path(model).expanduser()
    try:
        return download(model, revision)
    except (OSError, ValueError) as error:
        raise Error(f"{model}: there is no such folder, and the Hugging Face Hub did not give it: {error}") from error
