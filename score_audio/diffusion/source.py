"""A Source turns noise into audio. A Sound is one with a name, and a way to deliver its takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from ..audio.clip import Clip, Spliced
from ..audio.fades import faded
from ..audio.guide import Guide
from ..audio.loudness import as_output
from ..settings import Sampling
from .noise import State, StepNoise
from .recipe import Recipe
from .solvers import Meter

# The denoiser calls that take as long as decoding and scoring one take.
JUDGING_CALLS = 2  # of EzAudio-L
HOST_JUDGING_CALLS = 4  # of Stable Audio 3 Medium, by their arithmetic
EDGE_SECONDS = 0.003, 0.01  # of the fades that keep a plain take from clicking


class WorkingBytes(NamedTuple):
    """The device memory that one take needs."""

    advance: int
    decode: int


class Advance(Protocol):
    def __call__(
        self, x: Tensor, steps: range, noise: StepNoise, meter: Meter, before: Tensor | None = None
    ) -> State:
        """Some steps of a batch. If it was stopped just before them, `before` is its `clean`."""


@dataclass
class Source:
    """All that a search needs of a generator. Tensors go in and out on the CPU."""

    shape: tuple[int, ...]  # of one latent
    signal: Sequence[float]  # before each step, and after the last
    advance: Advance
    decode: Callable[[Tensor], Tensor]  # finished latents to (takes, channels, samples)
    sample_rate: int
    working_bytes: WorkingBytes = WorkingBytes(1, 1)  # noqa: RUF009
    takes_batches: bool = True
    varies: bool = False  # its takes must stay at a set distance from a recording
    step_costs: Sequence[int] = ()  # against one another, if they differ
    judging_calls: int = JUDGING_CALLS

    def cost_from(self, step: int) -> int:
        return sum(self.step_costs[step:]) or len(self.signal) - 1 - step


class Marks(NamedTuple):
    """Where the new audio lies in the decoded takes of an edit or a bed."""

    start: float  # from 0 to 1
    end: float
    offset: float = 0  # seconds into a preview at which a take begins; below 0 for a loop
    loop_rate: int | None = None  # a loop's sample rate
    keeps_level: bool = False  # so a take and the original are to be heard at one gain


class Finish:
    """From a decoded take to what the user gets. It needs no model."""

    def judged(self, take: Clip) -> Clip:
        return take

    def deliver(self, take: Clip, matched: bool) -> Clip:
        """As generated, it is as the paper has it, edges and all."""
        output = as_output(take, matched)
        return faded(output, *EDGE_SECONDS) if matched else output

    def spliced(self, take: Clip, matched: bool) -> Spliced:
        """As it is exported."""
        return Spliced(self.deliver(take, matched))

    def preview(self, take: Clip) -> Clip:
        """What to play of it, at any level."""
        return faded(take, *EDGE_SECONDS)

    def original(self) -> Clip | None:
        """For an edit, what to play in place of a preview, to compare."""
        return None

    @property
    def remark(self) -> str | None:
        return None

    @property
    def marks(self) -> Marks | None:
        return None


class Varier(Protocol):
    @property
    def seconds(self) -> float:
        """Of its own takes."""

    def like(self, clip: Clip) -> tuple[Source, Tensor]:
        """A source of the clip's length, and the clip as one of its latents.

        A `Looper` gives a loop for a loop.
        """


@runtime_checkable
class Inpainter(Varier, Protocol):
    @property
    def inpainting(self) -> Sampling:
        """The settings that it edits with. Their `seconds` are the most that it hears at once."""

    def around(self, clip: Clip, start: float, stop: float) -> Source:
        """A source of the clip's length that generates only between these seconds."""


@runtime_checkable
class Looper(Protocol):
    def looped(self, seconds: float) -> Source:
        """A source of that length, whose takes run on from their end into their start."""


@runtime_checkable
class Controllable(Protocol):
    def controlled(self, guide: Guide, cropped: bool) -> tuple[Source, str, str]:
        """Its source under a ControlNet, and the fingerprint and checksum of that one's weights."""


@dataclass(frozen=True)
class Sound:
    """Cheap to make and to drop: its takes live in the store, under its recipe's key."""

    recipe: Recipe
    source: Source
    finish: Finish = field(default_factory=Finish)
    generator: Varier | None = None  # to make other sounds from; only a plain one has it
    # The same with other values for the settings that were left to the model.
    with_defaults: "Callable[[Mapping[str, Any]], Sound] | None" = None

    @property
    def steps(self) -> int:
        return len(self.source.signal) - 1
