"""Keep this machine's folders out of what the canvas shows, which users pass on as pictures."""

import os
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io

from ..score_audio.errors import ScoreError
from ..score_audio.runtime.store import named_folder


def _short_names() -> dict[str, str]:
    names = {
        Path.home(): "~",
        Path(folder_paths.base_path): "ComfyUI",
        Path(folder_paths.models_dir): "models",
        Path(folder_paths.get_user_directory()): "user",
        Path(folder_paths.get_temp_directory()): "temp",
        Path(folder_paths.get_output_directory()): "output",
        Path(folder_paths.get_input_directory()): "input",
    }
    if store := named_folder():
        names[store] = "$SCORE_AUDIO_STORE"
    return {str(folder): name for folder, name in names.items() if folder != folder.parent}


def without_folders(text: str) -> str:
    """Files as the user knows them: those of the input folder from there down."""
    text = text.replace(f"{Path(folder_paths.get_input_directory())}{os.sep}", "")
    names = _short_names()
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])({longest_first})(?![\w-])", lambda found: names[found[1]], text)


def with_short_errors(node: type[io.ComfyNode]) -> type[io.ComfyNode]:
    execute: Callable[..., Any] = node.execute.__func__

    @wraps(execute)
    def shortening(cls: type, **inputs: Any) -> Any:
        try:
            return execute(cls, **inputs)
        except ScoreError as error:
            error.args = tuple(without_folders(str(line)) for line in error.args)
            raise

    node.execute = classmethod(shortening)
    return node
