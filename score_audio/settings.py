"""What users can set, with its defaults and limits. Light to import, for the nodes and --help."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar, Final, Literal, get_args

from .errors import ScoreError, require_count, require_range

SECONDS = (0.5, 10)
ONE_SHOT_SECONDS = (0.05, 10)
BED_SECONDS = (0.5, 120)
STEPS = (1, 200)
GUIDANCE = (1, 20)
TAKES = (1, 1024)
BATCH_SIZE = (1, 256)
SEED = (0, 2**64 - 1)
SHARE = (0, 1)
FOUNDER_SHARE = (0.1, 0.9)
ELITES = (1, 64)
VARIATIONS = (1, 32)
JOIN = (0.1, 9.5)
PATCH_LEVEL = (-80, -1)
SHORTEST_REGION = 0.001
MAX_SECONDS = 600  # of any clip
DELIVERY_RATE = 48_000
EXPORT_RATES = (8000, 192_000)
EXPORT_LUFS = (-60, 0)
EXPORT_PEAK = (-60, 0)
MAX_LABEL_CHARACTERS = 100
MAX_CUES = 10_000
SMALLEST_EVOLUTION = 4
SEEDS = (1, 100)
MAX_POOL = 4096  # finished takes; late children cost so little that a budget can buy more
MAX_ROUNDS = 16  # of children
MAX_CLIPS = 100_000
MAX_PROMPT_CHARACTERS = 2000

DEFAULT_ALPHA = 0.5
QUICK_REFINING_BUDGET = 24  # the default for Refine on quick takes; for the rest, that of Plan
BED_BUDGET = 4  # since each of its takes is many windows long
HANDFUL = 4  # of files, where writing every take would be too many
METHODS = {"refine": "Refine", "best-of-n": "Best-of-N", "evosearch": "EvoSearch", "naive": "naive"}
QUICK, FULL = SCHEDULES = ("quick", "full")
PRECISIONS = ("auto", "fp16", "bf16", "fp32")
AESTHETIC_AXES = ("pq", "cu", "ce", "pc")
CLAP_MODELS = (
    "laion/clap-htsat-fused",
    "laion/clap-htsat-unfused",
    "laion/larger_clap_general",
    "lukewys/laion_clap/630k-audioset-best.pt",
)
AQA_MODEL = "nvidia/audio-flamingo-3-hf"
AQA_QUESTION = "Does this audio contain {prompt}?"
AQA_ANSWER = "Yes"
OPTIONAL_METRICS = ("fd", "is", "aqa")
ENCODINGS = ("wav24", "wav16", "wav32f", "flac24", "flac16")
# These are written only to keep the format of a user's file.
_SOURCE_ENCODINGS = [k + d for k in ("wav", "aiff") for d in ("8", "16", "24", "32", "32f", "64f")]
AUTO: Final = "auto"
UCS_PATTERN = "{category}_{name} {number}_{creator}_{source_id}"
_PATTERN_FIELD = re.compile(r"\{(name|number|take|category|creator|source_id)\}")

_UNREADABLE = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\ud800-\\udfff\\ufffe\\uffff]")


def check_prompt(prompt: str) -> str:
    """The prompt as the models read it. Their own token limits come later."""
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise ScoreError(
            f"The prompt is {len(prompt)} characters long, and the limit is "
            f"{MAX_PROMPT_CHARACTERS}. Shorten it to about 50 words."
        )
    words = _UNREADABLE.sub(" ", prompt).split()
    if not words:
        raise ScoreError('The prompt is empty. Describe a sound, such as "a dog barking".')
    return " ".join(words)


def check_avoid(text: str) -> str:
    """Like a prompt, but it may be empty."""
    return check_prompt(text) if text.strip() else ""


@dataclass(frozen=True)
class Sampling:
    """How one take is made. The defaults are EzAudio's own."""

    seconds: float = 10.0
    steps: int = 100
    guidance: float = 5.0
    rescale: float = 0.75
    eta: float = 1.0
    schedule: str = FULL  # a quick one skips most of the steps

    def __post_init__(self) -> None:
        require_range("The length", self.seconds, SECONDS, " s")
        require_count("Steps", self.steps, STEPS)
        require_range("Guidance", self.guidance, GUIDANCE)
        require_range("Rescale", self.rescale, SHARE)
        require_range("Eta", self.eta, SHARE)
        if self.schedule not in SCHEDULES:
            raise ScoreError(f"The schedule must be quick or full, not {self.schedule!s:.40}.")

    def given(self, asked: Mapping[str, Any]) -> "Sampling":
        """These defaults, with what was asked for. Quick takes end as finely on every model."""
        steps = Sampling.steps if asked.get("schedule") == QUICK else self.steps
        return replace(self, **{"steps": steps, **asked})


INPAINTING = Sampling(guidance=3.5, rescale=0.0)  # as EzAudio's authors edit
CONTROLLED = {"steps": 50, "guidance": 3.5, "rescale": 0.0}  # and as they use their ControlNet
MINI_SAMPLING = Sampling(seconds=2.0, steps=20, guidance=3.0)


@dataclass(frozen=True)
class Evolution:
    """EvoSearch's settings."""

    founder_share: float = 0.5
    levels: tuple[float, ...] = (0.5, 0.75)
    elites: int = 2
    mutation: float = 0.2

    def __post_init__(self) -> None:
        require_range("The founder share", self.founder_share, FOUNDER_SHARE)
        require_count("Elites", self.elites, ELITES)
        require_range("Mutation", self.mutation, SHARE)
        rising = all(low < high for low, high in pairwise([0, *self.levels, 1]))
        if not rising or not 0 < len(self.levels) <= MAX_ROUNDS:
            raise ScoreError(
                f"Levels must be 1 to {MAX_ROUNDS} rising numbers between 0 and 1, such as "
                f"0.5, 0.75; not {', '.join(map(str, self.levels)) or 'none'}."
            )


@dataclass(frozen=True)
class Plan:
    """How to search. The budget is the denoiser calls of that many whole takes."""

    method: str = "refine"
    budget: int = 16
    seed: int = 0
    matched: bool = True  # judge takes at one loudness, not as generated
    evolution: Evolution = Evolution()
    batch_size: int | None = field(default=None, compare=False)  # None fits it to the device

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ScoreError(f"The method must be one of {', '.join(METHODS)}: {self.method}.")
        require_count("Takes", self.budget, TAKES)
        require_count("The seed", self.seed, SEED)
        if self.batch_size is not None:
            require_count("The batch size", self.batch_size, BATCH_SIZE)
        if self.method == "evosearch" and self.budget < SMALLEST_EVOLUTION:
            raise ScoreError(
                f"EvoSearch needs a budget of at least {SMALLEST_EVOLUTION} takes, not "
                f"{self.budget}. Raise it, or use Best-of-N."
            )


@dataclass(frozen=True)
class Replace:
    mode: ClassVar = "replace"
    start: float = 1.0
    end: float = 2.0
    old_level: bool = False
    level: float | None = None  # RMS of the region in its loudest channel, in dBFS
    channels: str = ""  # numbers from 1, or speakers; none means all

    def __post_init__(self) -> None:
        words = re.findall(r"[^\s,;+&()\[\]']+", str(self.channels).upper())
        object.__setattr__(self, "channels", "" if words == ["ALL"] else " ".join(words))
        if self.level is not None:
            require_range("The level", self.level, PATCH_LEVEL, " dBFS")
            if self.old_level:
                raise ScoreError("Ask for the old level or for a level in dB, not for both.")
        require_range("The region's start", self.start, (0, MAX_SECONDS), " s")
        require_range("The region's end", self.end, (0, MAX_SECONDS), " s")
        if round(self.end - self.start, 6) < SHORTEST_REGION:
            raise ScoreError(
                f"The region runs from {self.start:g} to {self.end:g} s. "
                f"Put its end at least {SHORTEST_REGION} s after its start."
            )


@dataclass(frozen=True)
class Extend:
    mode: ClassVar = "extend"
    seconds: float = 3.0

    def __post_init__(self) -> None:
        require_range("The extension", self.seconds, (SHORTEST_REGION, MAX_SECONDS), " s")


@dataclass(frozen=True)
class Vary:
    mode: ClassVar = "vary"
    strength: float = 0.5

    def __post_init__(self) -> None:
        require_range("The strength", self.strength, SHARE)


@dataclass(frozen=True)
class Loop:
    mode: ClassVar = "loop"
    join: float = 1.0

    def __post_init__(self) -> None:
        require_range("The join", self.join, JOIN, " s")


Edit = Replace | Extend | Vary | Loop
EDITS: dict[str, type[Edit]] = {kind.mode: kind for kind in get_args(Edit)}


@dataclass(frozen=True)
class OneShot:
    kind: ClassVar = "one-shot"
    seconds: float = 10.0  # at most

    def __post_init__(self) -> None:
        require_range("A one-shot's length", self.seconds, ONE_SHOT_SECONDS, " s")


@dataclass(frozen=True)
class Bed:
    kind: ClassVar = "loop"
    seconds: float = 10.0
    stereo: bool = False

    def __post_init__(self) -> None:
        require_range("A loop's length", self.seconds, BED_SECONDS, " s")


Form = OneShot | Bed
FORMS: dict[str, type[Form]] = {form.kind: form for form in get_args(Form)}
PLAIN = "plain"


@dataclass(frozen=True)
class Delivery:
    """How takes are written. Auto is the format of the user's own file, or else 24 bits, 48 kHz."""

    encoding: str = AUTO
    sample_rate: int | Literal["auto"] | None = AUTO  # None keeps the take's own
    lufs: float | None = None  # None keeps the take's level
    peak: float | None = None  # in dBTP: a target, or beside `lufs` the ceiling
    momentary: bool = False  # `lufs` is that of the loudest 400 ms
    limit: bool = False  # peaks, to reach `lufs`
    set_level: float | None = None  # in place of `lufs`: what all of its set can reach
    name: str = ""
    pattern: str = ""
    category: str = ""
    creator: str = ""
    source_id: str = ""

    def __post_init__(self) -> None:
        if self.encoding not in (AUTO, *ENCODINGS, *_SOURCE_ENCODINGS):
            raise ScoreError(f"The format must be one of {', '.join(ENCODINGS)}: {self.encoding}.")
        if self.sample_rate not in (None, AUTO):
            require_count("The sample rate", self.sample_rate, EXPORT_RATES, " Hz")
        if self.lufs is not None:
            require_range("The loudness target", self.lufs, EXPORT_LUFS, " LUFS")
        if self.peak is not None:
            require_range("The peak target", self.peak, EXPORT_PEAK, " dBTP")
        if self.set_level is not None:
            require_range("A set's level", self.set_level, (-200, 20), " LUFS")
        for key, text in [*self.labels.items(), ("pattern", self.pattern)]:
            require_range(f"The {key}'s length", len(text), (0, MAX_LABEL_CHARACTERS))
            object.__setattr__(self, key, " ".join(_UNREADABLE.sub(" ", text).split()))
        if self.pattern.lower() == "ucs":
            object.__setattr__(self, "pattern", UCS_PATTERN)
        rest = _PATTERN_FIELD.sub("", self.pattern)
        if re.search(r'[{}<>:"/\\|?*]', rest) or self.pattern.count("{number}") > 1:
            raise ScoreError(
                f'The pattern "{self.pattern}" is no file name. Write ucs, or use any of {{name}}, '
                "{number} once, {take}, {category}, {creator} and {source_id}."
            )

    def check_labels(self) -> None:
        """A gap in a file's name would put its other fields out of place."""
        wanted = [key for key in ("category", "creator", "source_id") if key in self.pattern_fields]
        if missing := [key.replace("_", " ") for key in wanted if not self.labels[key]]:
            raise ScoreError(f"The pattern of the names needs a {' and a '.join(missing)}.")

    @property
    def pattern_fields(self) -> list[str]:
        return _PATTERN_FIELD.findall(self.pattern)

    @property
    def labels(self) -> dict[str, str]:
        return {key: getattr(self, key) for key in ("name", "category", "creator", "source_id")}

    def as_json(self) -> dict[str, Any]:
        """The first three settings, and those of the others that are set."""
        first = ("encoding", "sample_rate", "lufs")
        return {k: v for k, v in vars(self).items() if k in first or v != getattr(Delivery, k)}

    @property
    def has_target(self) -> bool:
        return (self.lufs, self.peak, self.set_level) != (None, None, None)

    @property
    def container(self) -> str:
        return re.split(r"\d", self.encoding)[0]

    @property
    def depth(self) -> str:
        return self.encoding.removeprefix(self.container)

    @property
    def bits(self) -> int:
        return int(self.depth.removesuffix("f"))
