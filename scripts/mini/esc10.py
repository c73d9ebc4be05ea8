"""The ESC-10 recordings and the captions that the mini models learn them by."""

import csv
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
import torchaudio.functional as AF
from torch import Tensor

from score_audio.audio.reading import read_audio

SECONDS = 5
HELD_OUT_FOLD = 4
SPEEDS = (18, 19, 20, 21, 22)  # in twentieths

# Model-written paraphrases by ESC-10 folder, in the order of score_audio.mini.PROMPTS.
PHRASES = {
    "dog_bark": "a dog barking|a dog barks|dog bark|dogs barking|a barking dog|dog|a puppy yapping",
    "rain": "rain falling|rain falls|rain|heavy rain|it is raining|rainfall|a steady downpour",
    "sea_waves": "sea waves|ocean waves|waves crashing|waves on a beach|surf|the sea|waves",
    "baby_cry": "a baby crying|a baby cries|baby cry|a crying baby|an infant wailing|baby",
    "clock_tick": "a clock ticking|a clock ticks|clock tick|a ticking clock|tick tock|clock",
    "person_sneeze": "a person sneezing|someone sneezes|a sneeze|a man sneezes|sneezing",
    "helicopter": "a helicopter flying|a helicopter|helicopter blades|a chopper hovering|rotor",
    "chainsaw": "a chainsaw cutting|a chainsaw|a chainsaw revving|a power saw cuts wood|chainsaw",
    "rooster": "a rooster crowing|a rooster crows|rooster|a cockerel crowing|a cock crows at dawn",
    "fire_crackling": "a fire crackling|fire crackles|a campfire|wood burning|a fireplace|fire",
}
FRAMES = ("{}", "the sound of {}", "{} nearby", "{} in the distance", "a recording of {}")


def captions() -> list[list[str]]:
    """Each sound's captions, as typed in lower case and as a sentence."""
    framed = [
        [frame.format(phrase) for phrase in phrases.split("|") for frame in FRAMES]
        for phrases in PHRASES.values()
    ]
    return [[*texts, *(f"{text.capitalize()}." for text in texts)] for texts in framed]


@dataclass
class Recordings:
    audio: Tensor  # (clips, samples), peak-normalised
    sounds: Tensor  # index into PHRASES
    folds: Tensor

    def where(self, chosen: Tensor) -> "Recordings":
        return Recordings(self.audio[chosen], self.sounds[chosen], self.folds[chosen])

    def at_every_speed(self) -> "Recordings":
        samples = self.audio.shape[1]
        audio = torch.cat([_fit(AF.resample(self.audio, speed, 20), samples) for speed in SPEEDS])
        return Recordings(audio, self.sounds.repeat(len(SPEEDS)), self.folds.repeat(len(SPEEDS)))


def _fit(audio: Tensor, samples: int) -> Tensor:
    """That many samples at full scale; a short clip continues backwards."""
    audio = torch.cat([audio, audio.flip(-1)], -1)[..., :samples]
    audio = F.pad(audio, (0, samples - audio.shape[-1]))
    return audio / audio.abs().amax(-1, keepdim=True)


def read(folder: Path, rate: int, device: torch.device) -> Recordings:
    """`folder` holds one subfolder per sound, and clips.csv with `file` and `fold` columns."""
    with (folder / "clips.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    clips = [read_audio(folder / row["file"]).mono().resampled(rate) for row in rows]
    audio = torch.cat([_fit(clip.samples, SECONDS * rate) for clip in clips])
    sounds = torch.tensor([list(PHRASES).index(row["file"].split("/")[0]) for row in rows])
    folds = torch.tensor([int(row["fold"]) for row in rows])
    return Recordings(audio.to(device), sounds.to(device), folds.to(device))


def loud_positions(power: Tensor, length: int) -> Tensor:
    """For each row of `power`, a crop of `length` drawn by its level, so few crops are silent."""
    level = F.avg_pool1d(power[:, None], length, 1)[:, 0].sqrt()
    starts = torch.multinomial(level + 1e-8, 1)
    return starts + torch.arange(length, device=power.device)
