"""Where models run, in what batches, and who hears about progress. ComfyUI has its own subclass."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import psutil
import torch
from torch import nn

from ..errors import ScoreError, first_line, is_out_of_memory
from .files import size_name

Module = TypeVar("Module", bound=nn.Module)
Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # a stage, and how much of how much is done

LARGEST_AUTOMATIC_BATCH = 16
_CPU_WORKING_BYTES = 160 * 2**20  # larger batches are no faster there, and slower to cancel
_GPU_WORKING_BYTES = 2 * 2**30  # 16 takes of EzAudio-L
_GPU_WORKING_SHARE = 0.35  # of what is available; the weights need room too
OLDEST_TORCH = "2.7"


def usable_device(device: str | None) -> str | None:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ScoreError(f"The device {device} cannot be used ({first_line(error)}).") from None
    return device


def require_recent_torch() -> None:
    """Installing the pack never upgrades torch, since the wrong build would cost the GPU."""
    if torch.__version__ < f"{OLDEST_TORCH}.0a0":  # torch compares it as a version
        raise ScoreError(
            f"SCORE needs torch {OLDEST_TORCH} or later, and this is {torch.__version__}. Upgrade "
            "torch with the command for your GPU from https://pytorch.org/get-started/locally/, "
            "then restart."
        )


class Placed(Generic[Module]):
    """A model that goes to the device when it is needed."""

    def __init__(self, module: Module, device: torch.device) -> None:
        self.module = module.eval().requires_grad_(False)
        self.device = device

    def load(self, working_bytes: int = 0) -> Module:
        """The model on its device, with `working_bytes` free beside it if that can be arranged."""
        return self.module.to(self.device)


class Runtime:
    def __init__(self, device: torch.device | str | None = None) -> None:
        require_recent_torch()
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        self.device = torch.device(device or accelerator or "cpu")

    def place(self, module: Module) -> Placed[Module]:
        return Placed(module, self.device)

    def prefers_fp16(self) -> bool:
        return self.device.type != "cpu"

    def model_folders(self, kind: str) -> list[Path]:
        """Where users put models of this kind by hand."""
        return [Path(os.environ.get("SCORE_AUDIO_MODELS", "models")).absolute() / kind]

    def progress(self, stage: str, done: int, total: int) -> None:
        """Called often, so that it may raise to cancel the work."""

    def announce(self, text: str) -> None:
        """What the user should know before a long wait, even where progress is not shown."""

    def capacity_bytes(self) -> int:
        """All the device's memory. Apple's GPUs share the RAM."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).total_memory
        return psutil.virtual_memory().total

    def require_room(self, model: str, size: float) -> None:
        if size > (capacity := self.capacity_bytes()):
            raise ScoreError(
                f"{model} needs about {size_name(size)} of memory, and {self.device} has "
                f"{size_name(capacity)}. Use a larger device, or do without this model."
            )

    def available_bytes(self) -> float:
        """GPU memory that other programs do not hold."""
        if self.device.type != "cuda":
            return 3 * 2**30  # torch has no such query for all of the others
        return torch.cuda.mem_get_info(self.device)[0] + torch.cuda.memory_reserved(self.device)

    def batch_size(self, item_bytes: int) -> int:
        working: float = _CPU_WORKING_BYTES
        if self.device.type != "cpu":
            working = min(_GPU_WORKING_BYTES, _GPU_WORKING_SHARE * self.available_bytes())
        return max(1, min(int(working // max(item_bytes, 1)), LARGEST_AUTOMATIC_BATCH))

    def in_batches(
        self,
        items: Sequence[Item],
        run: Callable[[Sequence[Item]], Iterable[Result]],
        item_bytes: int,
        batch_size: int | None = None,
    ) -> Iterator[Result]:
        """Yield one result per item. When memory runs out, halve the batch and go on."""
        size = batch_size or self.batch_size(item_bytes)
        done = 0
        while done < len(items):
            batch = items[done : done + size]
            try:
                with torch.inference_mode():
                    results = list(run(batch))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise ScoreError(
                        f"Out of memory on {self.device}, even one take at a time. Close other "
                        "programs that use it, ask for a shorter sound, or load a smaller model."
                    ) from None
                size = len(batch) // 2
                continue
            yield from results
            done += len(batch)
