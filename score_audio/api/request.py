"""The options of a search or a ranking, checked before any model is loaded. Light to import."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import chain
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ..directions import (
    ARRANGE,
    AVOID,
    LIKE,
    MAX_MORE,
    TIMING,
    Thumbs,
    check_hits,
    check_steering,
    check_weights,
)
from ..errors import ScoreError, require_count, require_range
from ..models import DEFAULT_MODEL, named_model
from ..rewards.prompts import remarks_on, require_english
from ..settings import (
    AUTO,
    BED_BUDGET,
    DEFAULT_ALPHA,
    MINI_SAMPLING,
    PLAIN,
    QUICK,
    QUICK_REFINING_BUDGET,
    SHARE,
    VARIATIONS,
    Bed,
    Delivery,
    Form,
    OneShot,
    Plan,
    Sampling,
    check_avoid,
    check_prompt,
)

if TYPE_CHECKING:
    from ..audio.clip import Clip
    from ..rewards.judge import Judge
    from ..runtime.devices import Runtime
    from .results import Take

AnyPath = str | PathLike[str]
Named = Iterable["Take | int | AnyPath"]  # takes, their numbers or names, or ranked files
ANY_SOUND = "a sound"


class JudgingOptions(TypedDict, total=False):
    alpha: float
    clap: AnyPath | None
    quality: "str | Callable[[Runtime], Judge]"
    stats: AnyPath | None
    as_generated: bool
    like: "AnyPath | Take | Iterable[AnyPath | Take]"
    avoid: str | Iterable[str]
    hits: Iterable[float]
    guide: AnyPath | None
    weights: Mapping[str, float]


class RankOptions(JudgingOptions, total=False):
    liked: Named
    disliked: Named


class SoundOptions(JudgingOptions, total=False):
    model: AnyPath
    takes: int
    method: str
    seed: int
    steer: str
    seconds: float | None
    one_shot: bool
    loop: bool
    stereo: bool
    variations: int | None
    schedule: str
    steps: int | None
    guidance: float | None
    rescale: float | None
    eta: float | None
    batch_size: int | None
    precision: str
    compile: bool


class SearchOptions(SoundOptions, RankOptions, total=False):
    more_like: Named


class LevelAndLabels(TypedDict, total=False):
    peak: float | None
    momentary: bool
    limit: bool
    name: str
    pattern: str
    category: str
    creator: str
    source_id: str


class DeliveryOptions(LevelAndLabels, total=False):
    format: str
    rate: int | Literal["auto"] | None
    lufs: float | None


class CueOptions(SoundOptions, DeliveryOptions, total=False):
    pass


def delivery_of(options: Mapping[str, Any]) -> Delivery:
    """A rate of None keeps the take's own."""
    asked = given(options, DeliveryOptions)
    encoding, _ = _text("format", asked.pop("format", AUTO)).lower(), asked.pop("rate", None)
    return Delivery(encoding, plain(options.get("rate", AUTO)), **asked)


def kind_of(options: Mapping[str, Any]) -> str:
    if options.get("one_shot") and options.get("loop"):
        raise ScoreError("Ask for a one-shot or for a loop, not for both.")
    return OneShot.kind if options.get("one_shot") else Bed.kind if options.get("loop") else PLAIN


def _form(options: Mapping[str, Any]) -> Form | None:
    kind = kind_of(options)
    length = {"seconds": float(options["seconds"])} if "seconds" in options else {}
    if kind == Bed.kind:
        return Bed(**length, stereo=bool(options.get("stereo")))
    if options.get("stereo"):
        raise ScoreError("Only a loop can be made in stereo.")
    return OneShot(**length) if kind == OneShot.kind else None


def _usual_budget(method: str, schedule: str, form: Form | None, variations: int) -> int:
    """With enough unrelated takes to choose the variations from."""
    halved = 2 if method in ("refine", "evosearch") else 1  # on founders
    if isinstance(form, Bed):
        return max(BED_BUDGET, halved * (variations + 1))
    usual = QUICK_REFINING_BUDGET if (method, schedule) == ("refine", QUICK) else Plan.budget
    return max(usual, halved * 2 * variations)


def _own_seconds(model: str) -> float:
    return (MINI_SAMPLING if named_model(model).is_mini else Sampling()).seconds


def as_path(path: AnyPath) -> Path:
    if not isinstance(path, str | PathLike):
        raise TypeError(f"This must be the path of a file, not {path!r:.60}.")
    return Path(path).expanduser()


def given(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Those that are set. A misspelt one would otherwise be ignored, after minutes of work."""
    if unknown := sorted(options.keys() - kind.__annotations__.keys()):
        raise TypeError(
            f"There is no option {unknown[0]}. Choose from {', '.join(kind.__annotations__)}."
        )
    return {name: plain(value) for name, value in options.items() if value is not None}


def plain(value: Any) -> Any:
    """A number of NumPy's or torch's as Python's own, which keys and records can hold."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"The {name} must be one string, not {value!r:.60}.")
    return value


def listed(given: Any) -> list[Any]:
    """One item stands for a list of it."""
    is_one = isinstance(given, str | PathLike) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


def _reference(given: "AnyPath | Take") -> "Path | Clip":
    if isinstance(given, str | PathLike):
        return as_path(given)
    if not hasattr(given, "_scored"):
        raise TypeError(f"A reference must be a path or a take, not {given!r:.60}.")
    return given._ranking.audio(given._scored)


def names_of(takes: "Named | Take | int | AnyPath") -> tuple[str, ...]:
    def name(take: Any) -> str:
        return fspath(take) if isinstance(take, PathLike) else str(getattr(take, "name", take))

    names = (name(plain(take)) for take in listed(takes))
    split = (re.findall(r"\d+", n) if re.fullmatch(r"[\d, ]+", n) else [n] for n in names)
    return tuple(chain.from_iterable(split))


def asked_sampling(options: Mapping[str, Any]) -> dict[str, Any]:
    """The sampling settings that are not left to the model."""
    asked = {f.name: options[f.name] for f in fields(Sampling) if options.get(f.name) is not None}
    Sampling(**asked)
    return asked


def chosen_clap(options: Mapping[str, Any]) -> str:
    return fspath(options.get("clap") or named_model(options.get("model") or DEFAULT_MODEL).clap)


@dataclass(frozen=True)
class RankRequest:
    prompt: str
    alpha: float
    clap: str
    quality: "str | Callable[[Runtime], Judge]"
    stats: Path | None
    matched: bool
    like: "tuple[Path | Clip, ...]"
    avoid: str
    hits: tuple[float, ...]
    guide: Path | None
    weights: dict[str, float]  # of the judges that α sets against quality
    thumbs: Thumbs

    @staticmethod
    def of(prompt: str | None, options: Mapping[str, Any]) -> "RankRequest":
        """Directions may stand in for the prompt."""
        like = tuple(map(_reference, listed(options.get("like", ()))))
        if prompt is None and not (like or "hits" in options or "guide" in options):
            raise ScoreError("Give a prompt to rank by, or else a reference or a timing.")
        words = ANY_SOUND if prompt is None else check_prompt(_text("prompt", prompt))
        require_range("Alpha", alpha := options.get("alpha", DEFAULT_ALPHA), SHARE)
        sounds = (_text("text to avoid", text) for text in listed(options.get("avoid", "")))
        avoid = check_avoid(", ".join(filter(str.strip, sounds)))
        require_english(words, avoid)
        stats, guide = (as_path(options[k]) if k in options else None for k in ("stats", "guide"))
        hits = check_hits(map(plain, listed(options.get("hits", ()))))
        if hits and guide:
            raise ScoreError("Give hits or a guide, not both.")
        asked = {"clap": prompt is not None, LIKE: like, AVOID: avoid, TIMING: hits or guide}
        weights = check_weights(options.get("weights", {}), filter(asked.get, asked))
        return RankRequest(
            words,
            float(alpha),
            chosen_clap(options),
            options.get("quality", "pq"),
            stats,
            not options.get("as_generated"),
            like,
            avoid,
            hits,
            guide,
            weights,
            Thumbs(names_of(options.get("liked", ())), names_of(options.get("disliked", ()))),
        )

    @property
    def is_timed(self) -> bool:
        return TIMING in self.weights


@dataclass(frozen=True)
class SearchRequest:
    judging: RankRequest
    model: str
    precision: str
    compile: bool
    sampling: dict[str, Any]
    plan: Plan
    form: Form | None
    variations: int | None
    steer: str
    more_like: tuple[str, ...]

    @staticmethod
    def of(prompt: str, options: Mapping[str, Any]) -> "SearchRequest":
        judging = RankRequest.of(_text("prompt", prompt), options)
        method = _text("method", options.get("method", Plan.method)).lower()
        schedule = _text("schedule", options.get("schedule", QUICK)).lower()
        form, variations = _form(options), options.get("variations")
        if variations is not None:
            require_count("Variations", variations, VARIATIONS)
        plan = Plan(
            method,
            options.get("takes", _usual_budget(method, schedule, form, variations or 1)),
            options.get("seed", Plan.seed),
            judging.matched,
            batch_size=options.get("batch_size"),
        )
        model = fspath(options.get("model", DEFAULT_MODEL))
        loading = (
            _text("precision", options.get("precision", "auto")).lower(),
            options.get("compile", False),
        )
        asked = {**options, "schedule": schedule}
        if form:  # its takes are made at the model's own length, or a one-shot's if that is more
            is_longer = isinstance(form, OneShot) and asked.get("seconds", 0) > _own_seconds(model)
            asked["seconds"] = form.seconds if is_longer else None
        sampling = asked_sampling(asked)
        steer = check_steering(_text("steering", options.get("steer", ARRANGE)))
        if steer != ARRANGE and not judging.is_timed:
            raise ScoreError("There is nothing to steer by. Give hits or a guide.")
        if form and judging.is_timed:
            raise ScoreError(f"A {form.kind} cannot follow hits or a guide. Leave one of them out.")
        more_like = names_of(options.get("more_like", ()))
        require_count("The takes to have more of", len(more_like), (0, MAX_MORE))
        return SearchRequest(
            judging, model, *loading, sampling, plan, form, variations, steer, more_like
        )

    @property
    def remarks(self) -> list[str]:
        return remarks_on(self.judging.prompt, self.judging.avoid)

    @property
    def window_seconds(self) -> float:
        """The most that an edit hears at once."""
        return self.sampling.get("seconds", _own_seconds(self.model))
