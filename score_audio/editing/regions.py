"""Where in a recording an edit falls, and how much around it the model and the judges hear."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..audio.clip import Clip, check_size
from ..errors import ScoreError
from ..settings import SECONDS, Extend, Loop, Replace

FADE_SECONDS = 0.03
LEAST_CONTEXT_SECONDS = 0.5
_TYPING_SECONDS = 0.005  # a length as a player shows it is rounded
# Where a file has both back and side speakers, Ls and Rs are the sides, which come later.
_ALSO_CALLED = {
    "FL": ("L", "LEFT"),
    "FR": ("R", "RIGHT"),
    "FC": ("C", "CENTRE", "CENTER"),
    "BL": ("LS", "LRS"),
    "BR": ("RS", "RRS"),
    "SL": ("LS", "LSS"),
    "SR": ("RS", "RSS"),
}


@dataclass(frozen=True)
class Region:
    """In samples of the output. In a loop they start below 0, which wraps around."""

    window: range  # what is heard
    hole: range  # what is wholly new
    fade: int  # on each side of the hole
    rows: tuple[int, ...]  # the channels that change
    loops: bool = False

    def read(self, recording: Clip, span: range) -> Tensor:
        positions = torch.arange(span.start, span.stop, span.step) % recording.samples.shape[1]
        return recording.samples[:, positions][list(self.rows)]


def locate(edit: Replace | Extend | Loop, recording: Clip, window_seconds: float) -> Region:
    rate, (channels, length) = recording.sample_rate, recording.samples.shape
    span, fade = round(window_seconds * rate), round(FADE_SECONDS * rate)
    if isinstance(edit, Replace):
        if edit.end > recording.seconds + _TYPING_SECONDS or round(edit.start * rate) >= length:
            raise ScoreError(
                f"The region {edit.start:g} to {edit.end:g} s is outside the source audio, which "
                f"is {recording.seconds:.3f} s long. Move it inside, or use extend."
            )
        _require_room("region", edit.end - edit.start, window_seconds)
        hole = range(round(edit.start * rate), min(round(edit.end * rate), length))
        span = min(span, length)
        first = min(max(0, (hole.start + hole.stop - span) // 2), length - span)
        return Region(range(first, first + span), hole, fade, _rows(edit.channels, recording))
    if isinstance(edit, Extend):
        _require_room("extension", edit.seconds, window_seconds)
        total = length + round(edit.seconds * rate)
        check_size("The extended audio", channels, total, rate)
        return Region(
            range(max(0, total - span), total), range(length, total), fade, tuple(range(channels))
        )
    if edit.join > recording.seconds / 2:
        raise ScoreError(
            f"A join of {edit.join:g} s is more than half of the source audio, which is "
            f"{recording.seconds:.3f} s long. Shorten the join."
        )
    _require_room("join", edit.join, window_seconds)
    # The audio under a join is good, so half of the join can be spent on slow fades.
    span, quarter = min(span, length), round(edit.join * rate / 4)
    window = range(-(span // 2), span - span // 2)
    return Region(window, range(-quarter, quarter), quarter, tuple(range(channels)), loops=True)


def _rows(typed: str, recording: Clip) -> tuple[int, ...]:
    """The channels that are named, by number from 1 or by speaker. None means all."""
    speakers, rows = recording.speakers, set()
    known = {str(row + 1): row for row in range(len(speakers))}
    for row, speaker in enumerate(speakers):
        known |= dict.fromkeys([speaker, *_ALSO_CALLED.get(speaker, ())], row)
    for word in typed.split():
        if word not in known:
            listed = ", ".join(f"{n} {name}".strip() for n, name in enumerate(speakers, 1))
            raise ScoreError(f'The source audio has no channel "{word}". Choose from {listed}.')
        rows.add(known[word])
    return tuple(sorted(rows) or range(len(speakers)))


def _require_room(what: str, seconds: float, window_seconds: float) -> None:
    if (needed := round(seconds + LEAST_CONTEXT_SECONDS, 6)) <= window_seconds:
        return
    remedy = f"Raise the sound's seconds to {needed:g} or more"
    if needed > SECONDS[1]:
        most = SECONDS[1] - LEAST_CONTEXT_SECONDS
        remedy = f"Do it in several edits of at most {most:g} s"
        if window_seconds < SECONDS[1]:
            remedy += f", with the sound's seconds raised to {SECONDS[1]}"
    raise ScoreError(
        f"The {what} is {seconds:g} s long, and must fit in the sound's {window_seconds:g} s with "
        f"{LEAST_CONTEXT_SECONDS:g} s of the source audio beside it. {remedy}."
    )
