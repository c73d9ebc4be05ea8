"""A Source with a memo of its takes, so that a search which reruns finds its work done."""

import uuid
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, pairwise

import torch
from cachetools import LRUCache
from torch import Tensor

from .audio import Clip
from .diffusion import Source, State, add_noise, keyed_noise, mutate
from .edit import describe_edit, edited
from .errors import ScoreError
from .jury import Jury
from .runtime import Runtime
from .settings import Edit, Plan
from .takes import TakeId

MEMO_BYTES = 2**30  # for finished latents, and as much again for audio and forks

Memo = LRUCache[Hashable, tuple[Tensor, ...]]


class Sound:
    """Tensors that fall out of the memo are made again on demand; scores are small and stay."""

    def __init__(self, source: Source, runtime: Runtime, memo_bytes: int = MEMO_BYTES) -> None:
        self.source, self.runtime = source, runtime
        self.id = uuid.uuid4().hex
        self.steps = len(source.signal) - 1
        self.jury: Jury[TakeId] = Jury()
        self.denoiser_calls = 0
        # The latest first, each with its takes by round. Several samplers may share a sound.
        self.searches: deque[tuple[Plan, list[list[TakeId]]]] = deque(maxlen=16)
        # Apart from the rest, because losing a finished latent costs a whole take.
        self._finished: Memo = LRUCache(memo_bytes, _size)
        self._memo: Memo = LRUCache(memo_bytes, _size)
        self._last_edit: tuple[object, Sound] | None = None

    def edited(self, recording: Clip, edit: Edit, name: str | None = None) -> "Sound":
        """`name` stands for a recording whose samples vary by rounding; others go by their hash.

        The last edit is kept, because a picked take arrives anew whenever α moves.
        """
        if name is None:
            recording, name = recording.as_own(), recording.identity()
        key = describe_edit(edit, name), recording.origin
        if self._last_edit is None or self._last_edit[0] != key:
            self._last_edit = key, Sound(edited(self.source, recording, edit, name), self.runtime)
        return self._last_edit[1]

    def cost(self, take: TakeId) -> int:
        """Denoiser calls to make a take, given its parent."""
        return (self.steps - take.fork_step) * self.source.calls_per_step

    def latent(self, take: TakeId) -> Tensor:
        return self._states([take], self.steps)[take].clean

    def clip(self, take: TakeId) -> Clip:
        return next(self.clips([take]))[1]

    def clips(
        self, takes: Sequence[TakeId], keep: Sequence[int] = (), batch_size: int | None = None
    ) -> Iterator[tuple[TakeId, Clip]]:
        """Takes as generated, in any order. States at the steps `keep` are stored for forking."""
        missing = []
        for take in takes:
            if stored := self._memo.get((take, "audio")):
                yield take, Clip(stored[0], self.source.sample_rate)
            else:
                missing.append(take)
        states = self._states(missing, self.steps, keep, batch_size)
        decoded = self.decode([states[take].clean for take in missing])
        for take, clip in zip(missing, decoded, strict=True):
            _remember(self._memo, (take, "audio"), (clip.samples,))
            yield take, clip

    def decode(self, latents: Sequence[Tensor]) -> Iterator[Clip]:
        def run(batch: Sequence[Tensor]) -> Tensor:
            return self.source.decode(torch.stack(list(batch)))

        rows = self.runtime.in_batches(latents, run, self.source.decode_bytes)
        for done, samples in enumerate(rows, 1):
            yield Clip(samples.clone(), self.source.sample_rate)
            self.runtime.progress("Decoding", done, len(latents))

    def _states(
        self,
        takes: Sequence[TakeId],
        stop: int,
        keep: Sequence[int] = (),
        batch_size: int | None = None,
    ) -> dict[TakeId, State]:
        """Each take's state just before step `stop`."""
        states = {
            t: State(kept[0], kept[-1]) for t in takes if (kept := self._shelf(stop).get((t, stop)))
        }
        missing = [take for take in dict.fromkeys(takes) if take not in states]
        for (fork, _), group in groupby(missing, lambda take: (take.fork_step, take.mutation)):
            stops = [fork, *(step for step in keep if fork < step < stop), stop]
            states |= self._denoise(list(group), stops, batch_size)
        return states

    def _denoise(
        self, takes: list[TakeId], stops: list[int], batch_size: int | None
    ) -> dict[TakeId, State]:
        """Run takes that start alike, storing their states at each later stop."""
        fork, length = stops[0], stops[-1] - stops[0]
        if length < 1:
            raise ScoreError(f"Take {takes[0]} forks after this sound's last step.")
        inherited = self.steps if takes[0].mutation is None else fork
        parents = self._states([t.parent for t in takes if t.parent], inherited, (), batch_size)
        finished: dict[TakeId, State] = {}

        def start(take: TakeId) -> Tensor:
            noise = self._noise(take, "start")
            if take.parent is None:
                return noise
            parent, signal = parents[take.parent], self.source.signal[fork]
            if take.mutation is None:
                return add_noise(parent.clean, signal, noise)
            return mutate(parent, signal, take.mutation, noise)

        def run(batch: Sequence[TakeId]) -> list[State]:
            done = len(finished) * length

            def noise(step: int) -> Tensor:
                return torch.stack([self._noise(take, step) for take in batch])

            def after_step() -> None:
                nonlocal done
                done += len(batch)
                self.denoiser_calls += len(batch) * self.source.calls_per_step
                self.runtime.progress(stage, done, len(takes) * length)

            x = torch.stack([start(take) for take in batch])
            for first, stop in pairwise(stops):
                x, clean = self.source.advance(x, range(first, stop), noise, after_step)
                # Cloned, since a view would keep its whole batch in memory.
                parts = [clean] if stop == self.steps else [x, clean]  # equal at the end
                rows = [tuple(part[row].clone() for part in parts) for row in range(len(batch))]
                for take, tensors in zip(batch, rows, strict=True):
                    _remember(self._shelf(stop), (take, stop), tensors)
            return [State(tensors[0], tensors[-1]) for tensors in rows]

        stage = "Evolving takes" if fork else "Making takes"
        self.runtime.progress(stage, 0, len(takes) * length)
        rows = self.runtime.in_batches(takes, run, self.source.advance_bytes, batch_size)
        for take, state in zip(takes, rows, strict=True):
            finished[take] = state
        return finished

    def _noise(self, take: TakeId, purpose: int | str) -> Tensor:
        """An edit has noise of its own. With that of the take it edits, it would remake it."""
        edit = self.source.recipe.get("edit")
        suffix = f" {edit['source']}" if edit else ""
        return keyed_noise(self.source.shape, f"{take} {purpose}{suffix}")

    def _shelf(self, step: int) -> Memo:
        return self._finished if step == self.steps else self._memo


def _remember(memo: Memo, key: Hashable, tensors: tuple[Tensor, ...]) -> None:
    if _size(tensors) <= memo.maxsize:
        memo[key] = tensors


def _size(tensors: tuple[Tensor, ...]) -> int:
    return sum(tensor.nbytes for tensor in tensors)
