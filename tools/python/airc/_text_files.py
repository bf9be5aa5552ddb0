"""Reads a checkpoint's text and JSON files, in any encoding that JSON allows."""

import json
from pathlib import Path
from typing import Any

from airc._command import Error


def is_gguf(file: Path) -> bool:
    try:
        with file.open("rb") as opened:
            return file.suffix == ".gguf" or opened.read(4) == b"GGUF"
    except OSError:
        return False


def read_text(file: Path) -> str:
    try:
        data = file.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise Error(f"{file}: {error.strerror}") from error
    except UnicodeError as error:
        raise Error(f"{file}: {error}") from error


def read_config(file: Path) -> dict[str, Any]:
    """An absent file is an empty object. A link to an absent file is an error."""
    try:
        config = json.loads(read_text(file)) if file.exists() or file.is_symlink() else {}
    except (ValueError, RecursionError) as error:
        raise Error(f"{file}: {error}") from error
    if not isinstance(config, dict):
        raise Error(f"{file}: it is not a JSON object")
    return config
