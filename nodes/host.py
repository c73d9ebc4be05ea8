"""The library's Runtime inside ComfyUI: its memory manager, progress bar, Cancel and folders."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import comfy.model_management as memory
import folder_paths
import torch
from comfy.cli_args import args
from comfy.model_patcher import ModelPatcher
from comfy.utils import ProgressBar
from comfy_execution.utils import get_executing_context

from ..score_audio.diffusion.source import Sound
from ..score_audio.errors import ScoreError
from ..score_audio.runtime.devices import Module, Placed, Runtime
from ..score_audio.runtime.store import Store, open_store
from ..score_audio.search.rendering import Renderer
from . import jobs

MODEL_KINDS = ("ezaudio", "clap", "audiobox", "aqa", "score_statistics")


def register_model_folders() -> None:
    for kind in MODEL_KINDS:
        folder_paths.add_model_folder_path(kind, str(Path(folder_paths.models_dir) / kind))


def model_files(kind: str) -> list[str]:
    """With forward slashes, so that a workflow opens on any system."""
    return sorted(name.replace("\\", "/") for name in folder_paths.get_filename_list(kind))


def model_path(kind: str, name: str) -> Path:
    if (path := folder_paths.get_full_path(kind, name)) is None:
        raise ScoreError(f"models/{kind} has no {name}. Put it there, then press R to refresh.")
    return Path(path)


class ScoreModel(torch.nn.Module):
    """ModelPatcher sets attributes on its model that transformers' classes do not allow."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.inner = module


class HostPlaced(Placed[Module]):
    def __init__(self, module: Module, device: torch.device) -> None:
        super().__init__(module, device)
        self.patcher = ModelPatcher(ScoreModel(module), device, memory.unet_offload_device())

    def load(self, working_bytes: int = 0) -> Module:
        memory.load_models_gpu([self.patcher], memory_required=working_bytes, force_full_load=True)
        return super().load()  # under --novram the host leaves plain torch layers behind


class HostRuntime(Runtime):
    def __init__(self) -> None:
        super().__init__(memory.get_torch_device())
        self._bar = ProgressBar(1)
        self._shown: tuple[str, object] = ("", None)

    def place(self, module: Module) -> Placed[Module]:
        return HostPlaced(module, self.device)

    def prefers_fp16(self) -> bool:
        return bool(memory.should_use_fp16(self.device))

    def available_bytes(self) -> float:
        """With what the host's models hold, since it unloads them to make room."""
        held = (
            m.loaded_size() for m in memory.loaded_models() if m and m.load_device == self.device
        )
        return float(memory.get_free_memory(self.device) + sum(held))

    def model_folders(self, kind: str) -> list[Path]:
        return [Path(folder) for folder in folder_paths.get_folder_paths(kind)]

    def progress(self, stage: str, done: int, total: int) -> None:
        # The bar checks for Cancel only on the updates that its throttle lets through.
        memory.throw_exception_if_processing_interrupted()
        if (shown := (stage, get_executing_context())) != self._shown:
            self._shown, self._bar = shown, ProgressBar(total)
            jobs.show_status(stage, passing=True)
        self._bar.update_absolute(done, total)


@cache
def runtime() -> HostRuntime:
    return HostRuntime()


def store(user: str | None = None) -> Store:
    """A user's own, by default the running job's. The host never serves a system folder."""
    user = user or jobs.running().user
    below = "" if user == jobs.DEFAULT_USER else f"users/{user}"
    return open_store(Path(folder_paths.get_system_user_directory("score_audio")), below)


def workflow_tags(hidden: Any) -> dict[str, str]:
    """What the host's own nodes put into a FLAC."""
    if args.disable_metadata:
        return {}
    content = {"prompt": hidden.prompt, **(hidden.extra_pnginfo or {})}
    return {name: json.dumps(value) for name, value in content.items()}


def renderer(sound: Sound) -> Renderer:
    return Renderer(sound, runtime(), store())
