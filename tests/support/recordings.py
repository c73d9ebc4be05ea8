"""The public recordings, each with what it is of."""

import csv

from score_audio import mini

# ESC-10's folders, in the order of the prompts.
FOLDERS = [
    "dog_bark",
    "rain",
    "sea_waves",
    "baby_cry",
    "clock_tick",
    "person_sneeze",
    "helicopter",
    "chainsaw",
    "rooster",
    "fire_crackling",
]


def esc10(data, chosen=slice(None), pattern="*"):
    """(file, prompt) pairs: that slice of each sound's files."""
    return [
        (file, prompt)
        for folder, prompt in zip(FOLDERS, mini.PROMPTS, strict=True)
        for file in sorted((data / "esc10" / folder).glob(pattern))[chosen]
    ]


def ezaudio_samples(data):
    folder = data / "ezaudio/samples"
    with (folder / "captions.csv").open(encoding="utf-8", newline="") as file:
        return [(folder / row["file"], row["caption"]) for row in csv.DictReader(file)]
