"""The options of a search or a ranking, checked before any model is loaded. Light to import."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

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
    check_prompt,
)

if TYPE_CHECKING:
    from ..rewards.judge import Judge
    from ..runtime.devices import Runtime

AnyPath = str | PathLike[str]


class RankOptions(TypedDict, total=False):
    alpha: float
    clap: AnyPath | None
    quality: "str | Callable[[Runtime], Judge]"
    stats: AnyPath | None
    as_generated: bool


class SearchOptions(RankOptions, total=False):
    model: AnyPath
    takes: int
    method: str
    seed: int
    avoid: str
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


class CueOptions(SearchOptions, DeliveryOptions, total=False):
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

    @staticmethod
    def of(prompt: str, options: Mapping[str, Any]) -> "RankRequest":
        prompt, alpha = check_prompt(_text("prompt", prompt)), options.get("alpha", DEFAULT_ALPHA)
        require_range("Alpha", alpha, SHARE)
        require_english(prompt)
        stats = as_path(options["stats"]) if "stats" in options else None
        judges = chosen_clap(options), options.get("quality", "pq")
        return RankRequest(prompt, float(alpha), *judges, stats, not options.get("as_generated"))


@dataclass(frozen=True)
class SearchRequest:
    judging: RankRequest
    model: str
    precision: str
    compile: bool
    avoid: str
    sampling: dict[str, Any]
    plan: Plan
    form: Form | None
    variations: int | None

    @staticmethod
    def of(prompt: str, options: Mapping[str, Any]) -> "SearchRequest":
        judging, avoid = (
            RankRequest.of(prompt, options),
            _text("text to avoid", options.get("avoid", "")),
        )
        require_english(avoid := check_prompt(avoid) if avoid.strip() else "")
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
        return SearchRequest(judging, model, *loading, avoid, sampling, plan, form, variations)

    @property
    def remarks(self) -> list[str]:
        return remarks_on(self.judging.prompt, self.avoid)

    @property
    def window_seconds(self) -> float:
        """The most that an edit hears at once."""
        return self.sampling.get("seconds", _own_seconds(self.model))
