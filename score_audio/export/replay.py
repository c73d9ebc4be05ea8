"""Read a take record back, and check that a model and a source are those that it names."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import soundfile
import torch

from ..audio.clip import Clip, Spliced
from ..audio.guide import Guide, recorded_guide
from ..audio.loudness import as_output
from ..audio.reading import read_audio
from ..diffusion.recipe import TAKE_PREFIX, HostGraph, Recipe, SourceName
from ..diffusion.source import Finish
from ..errors import MALFORMED, ScoreError, first_line
from ..rewards.composite import loudness_name
from ..settings import Delivery, Vary
from ..takes.take import TakeId
from .metadata import read_record
from .record import VERSION
from .writer import write_take


@dataclass(frozen=True)
class Recorded:
    """A take record that has been checked."""

    path: Path
    record: dict[str, Any]
    take: TakeId
    recipe: Recipe
    delivery: Delivery

    @property
    def remarks(self) -> list[str]:
        if self.recipe.edit is None or self.record["version"] >= 3:
            return []
        change = "its new audio now gets the level and colour of its surroundings"
        if isinstance(self.recipe.edit, Vary):
            change = "it is now written in its source's channels and at its loudness"
        return [f"This edit is from before version 0.3.0 and may not sound the same: {change}."]

    def source(self, path: Path | None) -> tuple[Clip, SourceName | None]:
        """The audio that this edit was made from."""
        recording = read_audio(path) if path else None
        if not recording or not path or self.recipe.edited not in _names_of(recording, path):
            raise ScoreError(
                f"{self.path} is an edit. Give the audio that it was made from, unchanged, with "
                "--source."
            )
        if self.recipe.edited == recording.identity():
            return recording, None
        return recording.as_own(), SourceName(self.recipe.edited, recording.digest())

    def guide(self, path: Path | None) -> Guide | None:
        """What this take was steered by. Hits are in the record, and a recording is not."""
        if (timing := self.recipe.timing) is None or timing.hits:
            return Guide(timing.hits) if timing else None
        recording = read_audio(path) if path else None
        if not recording or not path or timing.guide not in _names_of(recording, path):
            which = f"another guide than {path}" if path else "a guide"
            raise ScoreError(
                f"{self.path} follows {which}. Give that recording, unchanged, with --guide."
            )
        return recorded_guide(recording)

    def check_controlnet(self, remade: Recipe) -> None:
        then, now = (recipe.timing and recipe.timing.controlnet for recipe in (self.recipe, remade))
        if then != now:
            raise ScoreError(
                f"{self.path} was made with another ControlNet ({then}, not {now}). Put the "
                "original beside the model."
            )

    def check_weights(self, name: str, fingerprint: str) -> None:
        if fingerprint != self.recipe.fingerprint:
            raise ScoreError(
                f"{self.path} was made with {self.recipe.model} ({self.recipe.fingerprint}), but "
                f"{name} has other weights ({fingerprint}). Give the original with --model."
            )

    def write(self, take: Clip, finish: Finish, folder: Path) -> Path:
        """In the same format, and with the same record."""
        matched = self.record["loudness"] == loudness_name(True)
        if self.recipe.edit or self.recipe.form or self.record.get("faded"):
            audio = finish.spliced(take, matched)
        else:
            audio = Spliced(as_output(take, matched))
        return write_take(audio, self.record | {"version": VERSION}, folder, self.delivery)


def read_recorded(path: Path) -> Recorded:
    record = read_record(path)
    if record is None:
        raise ScoreError(
            f"{path} has no take record. Replay needs a file as SCORE exported it; "
            "audio editors often drop the record when they save."
        )
    try:
        return _checked(record, path)
    except MALFORMED as error:
        raise ScoreError(f"The take record in {path} is damaged ({first_line(error)}).") from None


def _checked(record: dict[str, Any], path: Path) -> Recorded:
    if record["version"] > VERSION:
        raise ScoreError(f"{path} was written by a newer release of SCORE. Update to replay it.")
    if record["recipe"] is None:
        raise ScoreError(f"{path} is imported audio, so there is no recipe to rebuild it from.")
    recipe = Recipe.from_json(record["prompt"], record["recipe"])
    if isinstance(recipe.sampling, HostGraph):
        raise ScoreError(
            f"{path} was made by {recipe.model}, which runs only in ComfyUI. "
            "Run its workflow with the same seed."
        )
    if recipe.edited.startswith(TAKE_PREFIX):
        raise ScoreError(
            f"{path} is an edit of another take, which only its workflow can rebuild. "
            "Run that with the same seed and pick."
        )
    if not isinstance(record["loudness"], str):
        raise TypeError("a number in place of text")
    scores = {label: float(score) for label, score in record["scores"].items()}
    return Recorded(
        path,
        record | {"prompt": recipe.prompt, "scores": scores},
        TakeId.parse(record["take"]),
        recipe,
        Delivery(**record["delivery"]),
    )


def _names_of(recording: Clip, path: Path) -> Iterator[str]:
    """What a record may call its source."""
    yield recording.identity()
    yield recording.digest()  # lossy audio that came through ComfyUI's own loader
    with suppress(RuntimeError, ValueError, MemoryError):  # version 2 hashed libsndfile's decoding
        samples, rate = soundfile.read(
            path, 2 * recording.samples.shape[1], dtype="float32", always_2d=True
        )
        yield Clip(torch.from_numpy(samples).T, rate).digest()
