"""The options of a search or a ranking, checked before any model is loaded. Light to import."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from ..errors import require_range
from ..models import DEFAULT_MODEL, named_model
from ..rewards.prompts import remarks_on, require_english
from ..settings import (
    DEFAULT_ALPHA,
    MINI_SAMPLING,
    QUICK,
    QUICK_REFINING_BUDGET,
    SHARE,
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
    schedule: str
    steps: int | None
    guidance: float | None
    rescale: float | None
    eta: float | None
    batch_size: int | None
    precision: str
    compile: bool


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

    @staticmethod
    def of(prompt: str, options: Mapping[str, Any]) -> "SearchRequest":
        judging, avoid = (
            RankRequest.of(prompt, options),
            _text("text to avoid", options.get("avoid", "")),
        )
        require_english(avoid)
        method = _text("method", options.get("method", Plan.method)).lower()
        schedule = _text("schedule", options.get("schedule", QUICK)).lower()
        budget = QUICK_REFINING_BUDGET if (method, schedule) == ("refine", QUICK) else Plan.budget
        plan = Plan(
            method,
            options.get("takes", budget),
            options.get("seed", Plan.seed),
            judging.matched,
            batch_size=options.get("batch_size"),
        )
        model = fspath(options.get("model", DEFAULT_MODEL))
        loading = (
            _text("precision", options.get("precision", "auto")).lower(),
            options.get("compile", False),
        )
        sampling = asked_sampling({**options, "schedule": schedule})
        return SearchRequest(judging, model, *loading, avoid, sampling, plan)

    @property
    def remarks(self) -> list[str]:
        return remarks_on(self.judging.prompt, self.avoid)

    @property
    def window_seconds(self) -> float:
        """The most that an edit hears at once."""
        own = MINI_SAMPLING if named_model(self.model).is_mini else Sampling()
        return self.sampling.get("seconds", own.seconds)
