"""What decides a sound's takes, apart from their names: as a key, and as JSON in their files."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeVar

from ..directions import Timing
from ..errors import ScoreError
from ..runtime.keys import digest
from ..settings import EDITS, FORMS, Edit, Form, Sampling, check_prompt

Settings = TypeVar("Settings", bound=Sampling | Edit | Form | Timing)

TAKE_PREFIX = "take "  # of an edit's source that is no file
RENDERING = 1  # raise it when the same recipe starts to give other samples
# These are always written. Any other setting is left out while it has its dataclass's default,
# so a new one changes no earlier key, as long as that default is the earlier behaviour.
_FIRST_SETTINGS = {"seconds", "steps", "guidance", "rescale", "eta"}
_FIRST_SETTINGS |= {"start", "end", "old_level", "strength", "join"}


def settings_as_json(settings: Sampling | Edit | Form | Timing) -> dict[str, Any]:
    return {
        field.name: value
        for field in fields(settings)
        if (value := getattr(settings, field.name)) != field.default
        or field.name in _FIRST_SETTINGS
    }


def _take_settings(kind: type[Settings], values: dict[str, Any]) -> Settings:
    names = [f.name for f in fields(kind) if f.name in values or f.name in _FIRST_SETTINGS]
    return kind(**{name: values.pop(name) for name in names})


def _with_floats(values: Mapping[str, Any]) -> dict[str, Any]:
    """JSON from the canvas drops ".0", so 1 and 1.0 must be one setting."""
    return {name: float(value) if type(value) is int else value for name, value in values.items()}


class SourceName(NamedTuple):
    """What an edit calls its source, where that is not the audio's own hash."""

    name: str
    version: str  # changes with the audio, unless by rounding alone


@dataclass(frozen=True)
class HostGraph:
    """The settings of one of ComfyUI's own models."""

    sampler: str
    steps: int
    graph: str  # a digest of the nodes and widgets upstream


@dataclass(frozen=True)
class Recipe:
    prompt: str
    model: str
    sampling: Sampling | HostGraph
    fingerprint: str = ""  # of the weights
    precision: str = ""
    avoid: str = ""
    edit: Edit | None = None
    edited: str = ""  # the name of the edit's source
    exact: str = ""  # a digest of all the weights and audio behind it, which only the store needs
    form: Form | None = None
    timing: Timing | None = None

    @property
    def kind(self) -> str:
        """For a message about a sound that is not a plain one."""
        return f"a {self.form.kind}" if self.form else "an edit" if self.edit else "timed"

    def key(self, seed: int) -> str:
        """The same on every machine and in every release, so a pick can name its sound by it."""
        named = {k: v for k, v in self.as_json().items() if k not in ("model", "precision")}
        return digest([self.prompt, _with_floats(named), seed])

    def shelf(self, seed: int) -> str:
        """Where the store keeps these takes. Unlike the key, it changes with any sample of them."""
        return digest([self.key(seed), self.precision, self.exact, RENDERING])

    def as_json(self) -> dict[str, Any]:
        """As in a take record, which holds the prompt beside it."""
        content: dict[str, Any] = {"model": self.model}
        if isinstance(self.sampling, HostGraph):
            content |= vars(self.sampling)
        else:
            content |= {name: getattr(self, name) for name in ("fingerprint", "precision", "avoid")}
            content |= settings_as_json(self.sampling)
        if self.edit:
            settings = _with_floats(settings_as_json(self.edit))
            content["edit"] = {"mode": self.edit.mode, **settings, "source": self.edited}
        if self.form:
            content["form"] = {"kind": self.form.kind, **_with_floats(settings_as_json(self.form))}
        if self.timing:
            content["timing"] = settings_as_json(self.timing)
        return content

    @staticmethod
    def from_json(prompt: str, content: Mapping[str, Any], exact: str = "") -> "Recipe":
        """Raises one of `MALFORMED` if it is damaged."""
        left = {**content}
        edit_left = {**(left.pop("edit", None) or {})}
        form_left = {**(left.pop("form", None) or {})}
        timing_left = {**(left.pop("timing", None) or {})}
        texts = {"model": left.pop("model"), "edited": edit_left.pop("source") if edit_left else ""}
        sampling: Sampling | HostGraph
        if "graph" in left:
            sampling = HostGraph(*(left.pop(field.name) for field in fields(HostGraph)))
        else:
            texts |= {name: left.pop(name) for name in ("fingerprint", "precision", "avoid")}
            sampling = _take_settings(Sampling, left)
        if not all(isinstance(text, str) for text in [prompt, *texts.values()]):
            raise TypeError("a number in place of text")
        edit = _take_settings(EDITS[edit_left.pop("mode")], edit_left) if edit_left else None
        form = _take_settings(FORMS[form_left.pop("kind")], form_left) if form_left else None
        timing = _take_settings(Timing, timing_left) if timing_left else None
        if unknown := [*left, *edit_left, *form_left, *timing_left]:
            raise ScoreError(
                f'This take has a setting, "{unknown[0][:40]}", from a newer release of SCORE. '
                "Update to use it."
            )
        prompt = check_prompt(prompt)
        return Recipe(
            prompt, sampling=sampling, edit=edit, exact=exact, form=form, timing=timing, **texts
        )
