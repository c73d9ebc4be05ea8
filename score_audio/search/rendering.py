"""Make named takes in batches. Each goes into the store when finished, and is never made twice."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from ..audio.clip import Clip
from ..diffusion.noise import State, add_noise, keyed_noise, mutate
from ..diffusion.solvers import Meter
from ..diffusion.source import Sound
from ..errors import ScoreError
from ..runtime.devices import Item, Progress, Result, Runtime
from ..runtime.entries import AUDIO, LATENT, Kept, Key
from ..runtime.store import Store
from ..takes.media import StoredTakes, clip_as_bytes
from ..takes.take import TakeId


class Rendered(NamedTuple):
    calls: int  # of the denoiser, given its parent
    checksum: int  # of its audio


class _Denoised(NamedTuple):
    state: State
    calls: int


class Renderer:
    def __init__(self, sound: Sound, runtime: Runtime, store: Store | None = None) -> None:
        """Without a store, its takes last as long as it and its results do."""
        self.sound, self.source, self.runtime = sound, sound.source, runtime
        self.store = store or Store()
        self.store.begin()
        self.denoiser_calls = 0
        self._shelves: dict[int, str] = {}

    def media(self, seed: int) -> StoredTakes:
        if seed not in self._shelves:
            self._shelves[seed] = self.sound.recipe.shelf(seed)
            self.store.touch([self._shelves[seed]])
        return StoredTakes(self.store, self._shelves[seed], self.sound.finish)

    def batch_size(self, asked: int | None = None) -> int:
        if not self.source.takes_batches:
            return 1
        return asked or self.runtime.batch_size(self.source.working_bytes.advance)

    def is_denoised(self, take: TakeId) -> bool:
        return self._recall(take, self.sound.steps) is not None

    def latent(self, take: TakeId) -> Tensor:
        made = self._denoised([take], self.sound.steps, (), None, self.runtime.progress)
        return made[take].state.clean

    def clip(self, take: TakeId) -> Clip:
        """As generated."""
        (rendered,) = self.render([take])
        return self.media(take.seed).clip(take, rendered.checksum)

    def render(
        self,
        takes: Sequence[TakeId],
        keep: Sequence[int] = (),
        batch_size: int | None = None,
        progress: Progress | None = None,
    ) -> list[Rendered]:
        """See that the store has each take's latent and audio. New ones keep states at `keep`."""
        progress = progress or self.runtime.progress
        made = self._denoised(takes, self.sound.steps, keep, batch_size, progress)
        keys = {take: self.media(take.seed).key(take, AUDIO) for take in takes}
        checksums = {t: kept.checksum for t in keys if (kept := self.store.read(keys[t]))}
        missing = [take for take in keys if take not in checksums]

        def run(batch: Sequence[TakeId]) -> list[Kept]:
            clips = self._decode([made[take].state.clean for take in batch])
            contents = zip(batch, map(clip_as_bytes, clips), strict=True)
            return self.store.write({keys[take]: content for take, content in contents})

        rows = self._in_decoding_batches(missing, run)
        for done, (take, kept) in enumerate(zip(missing, rows, strict=True), 1):
            checksums[take] = kept.checksum
            progress("Decoding", done, len(missing))
        return [Rendered(made[take].calls, checksums[take]) for take in takes]

    def decode(self, latents: Sequence[Tensor]) -> Iterator[Clip]:
        """Latents from anywhere, which are not stored."""
        for done, clip in enumerate(self._in_decoding_batches(latents, self._decode), 1):
            yield clip
            self.runtime.progress("Decoding", done, len(latents))

    def _in_decoding_batches(
        self, items: Sequence[Item], run: Callable[[Sequence[Item]], Iterable[Result]]
    ) -> Iterator[Result]:
        size = None if self.source.takes_batches else 1
        return self.runtime.in_batches(items, run, self.source.working_bytes.decode, size)

    def _decode(self, latents: Sequence[Tensor]) -> list[Clip]:
        rows = self.source.decode(torch.stack(list(latents)))
        return [Clip(samples, self.source.sample_rate) for samples in rows]

    def _key(self, take: TakeId, step: int) -> Key:
        kind = LATENT if step == self.sound.steps else f"state {step}"
        return self.media(take.seed).key(take, kind)

    def _recall(self, take: TakeId, step: int) -> _Denoised | None:
        kept = self.store.read(self._key(take, step))
        return _unpacked(kept) if kept else None

    def _denoised(
        self,
        takes: Sequence[TakeId],
        stop: int,
        keep: Sequence[int],
        batch_size: int | None,
        progress: Progress,
    ) -> dict[TakeId, _Denoised]:
        """Each take's state just before step `stop`."""
        unique = dict.fromkeys(takes)
        found = {take: made for take in unique if (made := self._recall(take, stop))}
        missing = [take for take in unique if take not in found]
        for (fork, _), group in groupby(missing, lambda take: (take.fork_step, take.mutation)):
            stops = [fork, *(step for step in keep if fork < step < stop), stop]
            found |= self._denoise(list(group), stops, batch_size, progress)
        return found

    def _denoise(
        self, takes: list[TakeId], stops: list[int], batch_size: int | None, progress: Progress
    ) -> dict[TakeId, _Denoised]:
        """Run takes that start alike, storing their states at each later stop."""
        fork, length = stops[0], stops[-1] - stops[0]
        if length < 1:
            raise ScoreError(f"Take {takes[0]} forks after this sound's last step.")
        inherited = self.sound.steps if takes[0].mutation is None else fork
        parents = [take.parent for take in takes if take.parent]
        ancestry = self._denoised(parents, inherited, (), batch_size, progress)
        stage = "Evolving takes" if fork else "Making takes"
        finished: dict[TakeId, _Denoised] = {}

        def start(take: TakeId) -> Tensor:
            noise = self._noise(take, "start")
            if take.parent is None:
                return noise
            parent, signal = ancestry[take.parent].state, self.source.signal[fork]
            if take.mutation is None:
                return add_noise(parent.clean, signal, noise)
            return mutate(parent, signal, take.mutation, noise)

        def run(batch: Sequence[TakeId]) -> list[Kept]:
            done = len(finished) * length

            def noise(step: int) -> Tensor:
                return torch.stack([self._noise(take, step) for take in batch])

            def after_step() -> None:
                nonlocal done
                done += len(batch)
                progress(stage, done, len(takes) * length)

            x, meter, entries = torch.stack([start(t) for t in batch]), Meter(after_step), {}
            clean = None
            for first, stop in pairwise(stops):
                x, clean = self.source.advance(x, range(first, stop), noise, meter, clean)
                for row, take in enumerate(batch):
                    state = State(x[row], clean[row])
                    is_finished = stop == self.sound.steps
                    entries[self._key(take, stop)] = _packed(state, meter.calls, is_finished)
            self.denoiser_calls += len(batch) * meter.calls
            return self.store.write(entries)[-len(batch) :]

        progress(stage, 0, len(takes) * length)
        working, size = self.source.working_bytes.advance, self.batch_size(batch_size)
        for take, kept in zip(
            takes, self.runtime.in_batches(takes, run, working, size), strict=True
        ):
            finished[take] = _unpacked(kept)
        return finished

    def _noise(self, take: TakeId, purpose: int | str) -> Tensor:
        """An edit has noise of its own. With that of the take it edits, it would remake it."""
        recipe = self.sound.recipe
        suffix = f" {recipe.edited}" if recipe.edit else ""
        return keyed_noise(self.source.shape, f"{take} {purpose}{suffix}")


def _packed(state: State, calls: int, is_finished: bool) -> bytes:
    tensors = {"clean": state.clean, "calls": torch.tensor([calls])}
    tensors |= {} if is_finished else {"x": state.x}  # at the end, it is the clean latent
    plain = torch.contiguous_format
    return safetensors.torch.save({k: t.clone(memory_format=plain) for k, t in tensors.items()})


def _unpacked(kept: Kept) -> _Denoised:
    tensors = safetensors.torch.load(kept.content)
    clean = tensors["clean"]
    return _Denoised(State(tensors.get("x", clean), clean), int(tensors["calls"]))
