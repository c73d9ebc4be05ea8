"""What the API returns: takes to re-rank, hear and export, with no model behind them."""

import logging
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

import numpy as np
from numpy.typing import NDArray

from ..audio.reading import is_audio
from ..directions import EAR_WEIGHT, Thumbs
from ..errors import ScoreError
from ..export.sets import as_a_set
from ..export.writer import export, shortfalls
from ..settings import AUTO, Delivery
from ..takes.ear import by_ear, resolved
from ..takes.media import StoredTakes
from ..takes.picks import mark_picked
from ..takes.previews import preview_flac
from ..takes.ranking import Ranking
from ..takes.take import Scored
from ..takes.variations import shortage, variations
from .request import (
    AnyPath,
    DeliveryOptions,
    LevelAndLabels,
    Named,
    as_path,
    delivery_of,
    names_of,
    plain,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

Rate = int | Literal["auto"] | None
LOG = logging.getLogger("score_audio")
_SHOWN = 8  # players in a notebook, each of which holds its audio


def _export(ranking: Ranking, chosen: list[Scored], folder: AnyPath, asked: Delivery) -> list[Path]:
    if is_audio(target := as_path(folder)) and not target.is_dir():
        raise ScoreError(f"Export takes a folder, and names the file itself; not {target}.")
    paths = list(export(ranking, chosen, target, as_a_set(ranking, chosen, asked)))
    for note in shortfalls(paths):
        LOG.warning(note)
    return paths


class Take:
    """One take, or one of the user's files."""

    def __init__(self, ranking: Ranking, scored: Scored) -> None:
        self._ranking, self._scored = ranking, scored
        self.name: str = str(scored.id)  # such as "0:3", or a file's path
        self.number: int = scored.number  # from 1, in the order made
        self.reward: float = float("nan") if scored.reward is None else scored.reward
        self.scores: dict[str, float] = dict(scored.scores)  # raw, such as "clap" and "pq"
        self.flaws: tuple[str, ...] = scored.flaws
        self.weak_match: bool = scored.weak_match

    @property
    def audio(self) -> NDArray[np.float32]:
        """(channels, frames), at `sample_rate`. It is read anew each time."""
        return self._ranking.audio(self._scored).samples.numpy().copy()

    @property
    def sample_rate(self) -> int:
        return self._ranking.audio(self._scored).sample_rate

    def export(
        self,
        folder: AnyPath,
        format: str = AUTO,
        rate: Rate = AUTO,
        lufs: float | None = None,
        **options: "Unpack[LevelAndLabels]",
    ) -> Path:
        """Write it into a folder, never over another file. A rate of None keeps its own."""
        delivery = delivery_of({"format": format, "rate": rate, "lufs": lufs, **options})
        return _export(self._ranking, [self._scored], folder, delivery)[0]

    def pick(self, picked: bool = True) -> None:
        """Keep a generated take in the store for good, or with False no longer."""
        media, key = self._ranking.media, self._ranking.key
        if not key or not isinstance(media, StoredTakes):
            raise ScoreError(f"{self.name} is your own file, so the store has no take to keep.")
        media.clip(self._scored.id, self._scored.checksum)  # which says so if it is gone
        if not mark_picked(media.store, key, self.name, picked):
            raise ScoreError(media.store.remark)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Take) and self._version == other._version

    def __hash__(self) -> int:
        return hash(self._version)

    @property
    def _version(self) -> str:
        return self._ranking.media.version(self._scored)

    def _describe(self) -> str:
        scores = [f"{label} {score:.3f}" for label, score in self.scores.items()]
        marks = ["weak match"] * self.weak_match + list(self.flaws)
        label = f"take {self.number}" if self._ranking.search else self.name
        return f"{label}: {', '.join([f'reward {self.reward:+.2f}', *scores, *marks])}"

    def __repr__(self) -> str:
        return f"<{self._describe()}>"

    def _repr_html_(self) -> str:
        """A player, at the loudness that the panel plays at."""
        clip = self._ranking.media.preview(self._scored)
        content = b64encode(preview_flac(clip)).decode()
        player = f'<audio controls{" loop" * clip.loops} src="data:audio/flac;base64,{content}">'
        return f"<div>{escape(self._describe())}<br>{player}</audio></div>"


class Takes(Sequence[Take]):
    """The usable takes, best first."""

    def __init__(
        self, ranking: Ranking, variations: int | None = None, thumbs: Thumbs | None = None
    ) -> None:
        self._judged, self._thumbs = ranking, resolved(ranking, thumbs or Thumbs())
        self._ranking = ranking = by_ear(ranking, self._thumbs)
        self._variations = variations or 1
        self._takes = [Take(ranking, scored) for scored in ranking.usable]
        self.prompt: str = ranking.prompt
        self.best: Take = self._takes[0]
        self.remarks: list[str] = ranking.remarks
        self.rejected: dict[str, str] = {
            str(take.id): take.rejection for take in ranking.ranked if take.rejection
        }  # why, by name
        self.denoiser_calls: int = ranking.search.nfe_done if ranking.search else 0  # made for it

    def at(self, alpha: float) -> "Takes":
        """The same takes, ranked at another α."""
        moved = self._judged.mixed_by(self._judged.mix.at(plain(alpha)))
        return Takes(moved, self._variations, self._thumbs)

    def by_ear(
        self, liked: Named = (), disliked: Named = (), weight: float = EAR_WEIGHT
    ) -> "Takes":
        """The same takes, ranked towards those that you liked. These replace earlier thumbs."""
        thumbs = Thumbs(names_of(liked), names_of(disliked), plain(weight))
        return Takes(self._judged, self._variations, thumbs)

    def variations(self, count: int) -> list[Take]:
        """The best take, then good unrelated ones that differ most from those before."""
        chosen = variations(self._ranking, plain(count), self._ranking.best)
        if note := shortage(self._ranking, len(chosen), count):
            LOG.warning(note)
        return [Take(self._ranking, scored) for scored in chosen]

    def export(
        self, folder: AnyPath, variations: int | None = None, **options: "Unpack[DeliveryOptions]"
    ) -> list[Path]:
        """Write variations, levelled as a set: as many as the search was asked for, or else one."""
        chosen = self.variations(self._variations if variations is None else variations)
        return _export(self._ranking, [t._scored for t in chosen], folder, delivery_of(options))

    @overload
    def __getitem__(self, index: int) -> Take: ...
    @overload
    def __getitem__(self, index: slice) -> list[Take]: ...
    def __getitem__(self, index: int | slice) -> Take | list[Take]:
        return self._takes[index]

    def __len__(self) -> int:
        return len(self._takes)

    def __repr__(self) -> str:
        return f"<{len(self)} takes of {self.prompt!r}, led by {self.best._describe()}>"

    def _repr_html_(self) -> str:
        players = "".join(take._repr_html_() for take in self[:_SHOWN])
        shown = f"the best {min(len(self), _SHOWN)} of {len(self)}"
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self.remarks)
        return f"<p><b>{escape(self.prompt)}</b>: {shown}</p>{remarks}{players}"
