"""The device, progress bars and judges that the commands share."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from time import monotonic

import torch
from rich.console import Console
from rich.progress import Progress, TaskID, TimeElapsedColumn

from ..calibration import Calibration
from ..composite import Reward, composite, single, standardize
from ..errors import ScoreError, first_line
from ..rewards.judge import Judge
from ..runtime import Runtime
from .arguments import chosen_clap
from .output import note

_LOG_SECONDS = 60


class _TerminalRuntime(Runtime):
    def __init__(self, device: str | None, bars: Progress) -> None:
        super().__init__(device)
        self._bars = bars
        self._tasks: dict[str, TaskID] = {}
        self._logged = monotonic()

    def announce(self, text: str) -> None:
        if not self._bars.console.is_terminal:  # where a bar says the same
            note(text)

    def progress(self, stage: str, done: int, total: int) -> None:
        if stage not in self._tasks:
            self._tasks[stage] = self._bars.add_task(stage)
        self._bars.update(self._tasks[stage], completed=done, total=total)
        if not self._bars.console.is_terminal and monotonic() > self._logged + _LOG_SECONDS:
            self._logged = monotonic()  # a log file gets a line now and then, in place of bars
            unfinished = (task for task in self._bars.tasks if task.completed != task.total)
            if line := "; ".join(
                f"{t.description} {t.completed:.0f}/{t.total}" for t in unfinished
            ):
                note(line)


@contextmanager
def terminal_runtime(device: str | None, quiet: bool = False) -> Iterator[Runtime]:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ScoreError(f"The device {device} cannot be used ({first_line(error)}).") from None
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    bars = Progress(*columns, console=console, redirect_stdout=False)
    with bars if console.is_terminal and not quiet else nullcontext():
        yield _TerminalRuntime(device, bars)


def load_judges(arguments: Namespace, runtime: Runtime) -> tuple[Judge, Judge]:
    from ..rewards.aesthetics import Aesthetics
    from ..rewards.clap import Clap

    return Clap(chosen_clap(arguments), runtime), Aesthetics(runtime)


def load_reward(arguments: Namespace, calibration: Calibration | None, runtime: Runtime) -> Reward:
    """CLAP against production quality, as in the paper."""
    scale = calibration.apply if calibration else standardize
    clap, aesthetics = load_judges(arguments, runtime)
    return composite(scale(single(clap)), scale(single(aesthetics, "pq")), arguments.alpha)
