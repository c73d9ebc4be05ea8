"""What names a take, and what is known of one that has been judged."""

import re
from dataclasses import dataclass, field
from typing import cast

from ..directions import MAX_MORE
from ..errors import ScoreError
from ..rewards.flaws import CUT_OFF
from ..settings import MAX_ROUNDS

EARLIER_RUN = -1  # the round of a take that was carried over into a pool
ASKED_FOR = -2  # and of one that the listener had bred from another
_GENERATION = re.compile(r"/(\d{1,4})(?:~(\d(?:\.\d+)?(?:e-\d+)?))?:(\d{1,6})", re.ASCII)
_TAKE_ID = re.compile(
    rf"(\d{{1,20}}):(\d{{1,6}})(?:{_GENERATION.pattern}){{0,{MAX_ROUNDS + MAX_MORE}}}",
    re.ASCII,
)


@dataclass(frozen=True)
class TakeId:
    """All of a generated take's randomness. With its sound, enough to render it again.

    A child joins the schedule at `fork_step`. With a mutation it starts from the latent that its
    parent had there; without, from its finished parent under fresh noise.
    """

    seed: int
    index: int  # the nth founder of this seed, or the nth child of its parent at this fork
    parent: "TakeId | None" = None
    fork_step: int = 0
    mutation: float | None = None

    def child(self, fork_step: int, index: int, mutation: float | None = None) -> "TakeId":
        mutation = None if mutation is None else float(mutation)  # 1 and 1.0 name one take
        return TakeId(self.seed, index, self, fork_step, mutation)

    @property
    def founder(self) -> "TakeId":
        return self.parent.founder if self.parent else self

    @property
    def family(self) -> "TakeId":
        """The take that this is a rework of, or itself. A mutated child is a take of its own."""
        return self.parent.family if self.parent and self.mutation is None else self

    @staticmethod
    def parse(text: str) -> "TakeId":
        if not (whole := _TAKE_ID.fullmatch(text)):
            raise ScoreError(f'"{text[:60]}" does not name a take. A take is named like 0:3.')
        take = TakeId(int(whole[1]), int(whole[2]))
        for fork_step, mutation, index in _GENERATION.findall(text):
            if int(fork_step) <= (take.fork_step if mutation else 0) or float(mutation or 0) > 1:
                raise ScoreError(f'"{text[:60]}" does not name a take: its lineage is impossible.')
            take = take.child(int(fork_step), int(index), float(mutation) if mutation else None)
        return take

    def __str__(self) -> str:
        """This text keys the take's noise: changing it changes every take."""
        if self.parent is None:
            return f"{self.seed}:{self.index}"
        mutation = "" if self.mutation is None else f"~{self.mutation}"
        return f"{self.parent}/{self.fork_step}{mutation}:{self.index}"


def founders(seed: int, count: int) -> list[TakeId]:
    return [TakeId(seed, index) for index in range(count)]


@dataclass(frozen=True)
class Scored:
    id: TakeId | str  # imported audio goes by its name
    number: int  # from 1, in the order made
    round: int = 0  # of an evolution; founders are round 0
    rejection: str | None = None
    checksum: int = 0  # of a generated take's audio, as it was judged
    scores: dict[str, float] = field(default_factory=dict)  # raw, by label
    parts: tuple[float, ...] = ()  # per term: z, or rank
    reward: float | None = None
    flaws: tuple[str, ...] = ()  # they count against its quality in `parts`, but not in `scores`
    weak_match: bool = False  # of a library's clips
    seconds: float = 0  # of what was judged
    waveform: tuple[int, ...] = ()
    timbre: bytes = b""  # CLAP's embedding, folded into a few signed bytes
    is_liked: bool = False

    @property
    def family(self) -> TakeId | str:
        is_own = isinstance(self.id, str) or self.round == ASKED_FOR or self.is_liked
        return self.id if is_own else cast(TakeId, self.id).family

    @property
    def founder(self) -> TakeId | str:
        return self.id.founder if isinstance(self.id, TakeId) else self.id

    @property
    def is_cut_off(self) -> bool:
        return CUT_OFF in self.flaws
