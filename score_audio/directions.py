"""What a user can ask of a search beside its prompt, and how that is typed. Light to import."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from .errors import ScoreError, require_range
from .settings import MAX_SECONDS, SHARE

LIKE, AVOID, TIMING, EAR = "like", "avoid", "timing", "ear"  # the labels of their scores
WEIGHED = ("clap", LIKE, AVOID, TIMING)
ARRANGE, CONTROLNET, UNSTEERED = STEERINGS = ("arrange", "controlnet", "none")
MAX_REFERENCES = 64
MAX_HITS, LEAST_GAP = 1000, 0.05
MAX_MORE = 32  # broods that one search may be asked for
EAR_WEIGHT = 0.75
_WEIGHT = (0, 100)


def check_hits(given: str | Iterable[float | str]) -> tuple[float, ...]:
    """Times in seconds, from a list or as they are typed, in rising order."""
    text = given if isinstance(given, str) else " ".join(map(str, given))
    bare = re.sub(r"(?<=\d) ?s(ec)?\b|,(?!\d)", " ", text.lower()).replace(" ms", "ms")
    words = re.findall(r"[^\s;\[\]()]+", bare)
    if len(words) == 1 and re.fullmatch(r"\d+,\d+", words[0]):
        raise ScoreError(
            f'"{words[0]}" may be one hit or two. Write {words[0].replace(",", ".")}, or put a '
            "space between them."
        )
    words = [re.sub(r"^(\d+),(\d+)$", r"\1.\2", word) for word in words]
    try:
        hits = sorted({_seconds(part) for word in words for part in word.split(",")})
    except ValueError:
        raise ScoreError(
            f'Hits must be seconds from the start, such as 0.4 1.1 2.5; not "{text[:60]}".'
        ) from None
    if len(hits) > MAX_HITS:
        raise ScoreError(f"Give at most {MAX_HITS} hits, not {len(hits)}.")
    for hit in hits:
        require_range("A hit", hit, (0, MAX_SECONDS), " s")
    for early, late in pairwise(hits):
        if late - early < LEAST_GAP - 1e-9:
            raise ScoreError(
                f"The hits at {early:g} and {late:g} s would sound as one. Put them at least "
                f"{LEAST_GAP} s apart."
            )
    return tuple(hits)


def _seconds(word: str) -> float:
    """Timecode is not read, since its frame rate and its start are unknown."""
    if clock := re.fullmatch(r"(\d+):([0-5]\d(?:\.\d+)?)", word):
        return round(60 * int(clock[1]) + float(clock[2]), 6)
    return float(word[:-2]) / 1000 if word.endswith("ms") else float(word)


def check_steering(steer: str) -> str:
    if steer.lower() not in STEERINGS:
        raise ScoreError(f"Steer must be one of {', '.join(STEERINGS)}, not {steer[:40]}.")
    return steer.lower()


def check_weights(asked: Mapping[str, float], judges: Iterable[str]) -> dict[str, float]:
    """A weight for each of these judges, which is 1 unless another is asked for."""
    for name, weight in asked.items():
        if name.lower() not in WEIGHED:
            raise ScoreError(
                f'There is no judge "{name[:40]}" to weigh. Choose from {", ".join(WEIGHED)}; '
                "alpha sets quality against them all."
            )
        require_range(f"The weight of {name}", weight, _WEIGHT)
    given = {name.lower(): float(weight) for name, weight in asked.items()}
    weights = {judge: given.get(judge, 1.0) for judge in judges}
    if idle := given.keys() - weights.keys() - {AVOID}:  # a cue may have nothing to avoid
        raise ScoreError(f"There is a weight for {min(idle)}, but nothing for it to judge by.")
    if not any(weights.values()):
        raise ScoreError("Every weight is 0. To rank by quality alone, set alpha to 0.")
    return weights


@dataclass(frozen=True)
class Timing:
    """How a sound's takes are steered, as its recipe holds it."""

    steer: str
    hits: tuple[float, ...] = ()
    guide: str = ""  # a hash of the recording that stands in place of hits
    controlnet: str = ""  # the fingerprint of its weights
    cropped: bool = False  # from the ControlNet's own length; 0.3.0 ran it at the take's

    def __post_init__(self) -> None:
        object.__setattr__(self, "hits", check_hits(self.hits))
        if self.steer not in (ARRANGE, CONTROLNET) or bool(self.hits) == bool(self.guide):
            raise ValueError("no such timing")


@dataclass(frozen=True)
class Thumbs:
    """The takes that a listener judged, by name or number."""

    liked: tuple[str, ...] = ()
    disliked: tuple[str, ...] = ()
    weight: float = EAR_WEIGHT  # against all the other rewards

    def __post_init__(self) -> None:
        require_range("The ear's weight", self.weight, SHARE)
        if both := set(self.liked) & set(self.disliked):
            raise ScoreError(f"{min(both)} is both liked and disliked. Choose one.")

    def __bool__(self) -> bool:
        return bool(self.liked or self.disliked)
