"""Search for the best sound effect for a prompt, judged by standardized composite rewards.

takes = score_audio.generate("sea waves", model="mini-2", takes=8)
takes.best.export("out")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

if TYPE_CHECKING:
    from .api.calls import cues, edit, generate, levels, rank, replay, unload
    from .api.results import Take, Takes
    from .errors import ScoreError
    from .settings import Extend, Loop, Replace, Vary

__all__ = [
    "Extend",
    "Loop",
    "Replace",
    "ScoreError",
    "Take",
    "Takes",
    "Vary",
    "cues",
    "edit",
    "generate",
    "levels",
    "rank",
    "replay",
    "unload",
]


def __getattr__(name: str) -> Any:
    """Importing torch takes seconds, so it waits for the first name that needs it."""
    for home in ("settings", "api.calls") if name in __all__ else ():
        if hasattr(module := import_module(f".{home}", __name__), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
