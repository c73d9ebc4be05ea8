"""Faults of a recording that the judges often miss or even like, measured from its samples."""

import re
from collections.abc import Mapping

import numpy as np
import scipy.signal

from ..audio.clip import Clip

Flaws = Mapping[str, float]  # the points of quality that each costs

QUALITY_AXES = ("pq", "cu")  # the scores that they count against
CUT_OFF = "cut off"  # of a one-shot; it costs no points, but its place among the whole ones
COSTS = {"hum": 2.0, "clipping": 0.75, "pop": 0.5}
# A prompt with one of these words asks for the very thing.
_WANTED = {
    "hum": r"hum(s|ming)?\b|buzz|drone|mains|electric|fridge|refrigerat|fluorescent|neon|transform",
    "clipping": r"distort|clipp|overdriv|8.?bit|chiptune|square",
    "pop": r"pop|click|tick|snap|crack|knock|tap|spark|glitch|shot|fire",
}

_HUM_RATE = 1000
_MAINS_HERTZ = (50, 60)
_MAINS_DRIFT = 0.002
_HUM_PROMINENCE = 6  # in power, over whatever else is within 10 Hz
_HUM_DB = (-35, -15)  # against the whole sound: from no cost to the full one
_FLAT_TOPS = 10


def find_flaws(original: Clip, sound: Clip, has_pop: bool) -> Flaws:
    """`sound` is the original in mono, without its offset, its silences and any pop."""
    severities = {"hum": _hum(sound), "clipping": _is_clipped(original), "pop": has_pop}
    return {flaw: COSTS[flaw] * severity for flaw, severity in severities.items() if severity}


def unwanted(flaws: Flaws, prompt: str) -> Flaws:
    wanted = [flaw for flaw, words in _WANTED.items() if re.search(rf"(?i)\b({words})", prompt)]
    return {flaw: cost for flaw, cost in flaws.items() if flaw not in wanted}


def _hum(sound: Clip) -> float:
    """From 0 to 1, by the strongest steady line at one of the mains' first three harmonics."""
    if sound.seconds < 1:  # too short to tell a line from its neighbours
        return 0
    low = sound.resampled(_HUM_RATE).samples[0].numpy()
    size = min(len(low), 5 * _HUM_RATE)
    hertz, power = scipy.signal.welch(
        low, _HUM_RATE, nperseg=size, nfft=4 * size, scaling="spectrum"
    )
    strongest = 1e-30
    for line in np.outer(_MAINS_HERTZ, (1, 2, 3)).flat:
        distance, resolution = abs(hertz - line) - _MAINS_DRIFT * line, _HUM_RATE / size
        own = power[distance <= resolution / 8].max()
        if own > _HUM_PROMINENCE * power[(distance > 2 * resolution) & (distance < 10)].max():
            strongest = max(strongest, own)
    decibels = 10 * np.log10(strongest / float(sound.samples.square().mean()))
    return float(np.interp(decibels, _HUM_DB, (0, 1)))


def _is_clipped(clip: Clip) -> bool:
    """Flat tops that start at a corner. The crest of a low tone is as flat, but has none."""
    tops = 0
    for channel in clip.samples:
        lowest, highest = channel.aminmax()
        for extreme in (lowest, highest):
            at = (channel - extreme).abs() <= (highest - lowest) / 2000  # room for dither
            starts = (at[1:-2] & at[2:-1] & at[3:] & ~at[:-3]).nonzero()
            tops += int(((channel[starts] - extreme).abs() > (highest - lowest) / 200).sum())
    return tops >= _FLAT_TOPS
