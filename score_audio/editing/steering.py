"""Make a sound's takes follow a guide."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..audio.clip import Clip
from ..audio.guide import Guide
from ..diffusion.noise import State, StepNoise, add_noise
from ..diffusion.solvers import Meter
from ..diffusion.source import Controllable, Sound, Source, Varier
from ..directions import ARRANGE, UNSTEERED, Timing
from ..errors import ScoreError
from ..runtime.keys import digest
from ..settings import CONTROLLED, SECONDS
from .arrange import arranged, held_to

_REDO_SIGNAL, _LEAST_SIGNAL = 0.89, 0.6  # under the second, the model would move the sounds
_TAIL_SECONDS, _LEAST_SECONDS = 1, 2


def fitting_seconds(guide: Guide) -> float:
    """The length of a take that is left to us."""
    if guide.recording and guide.recording.seconds <= SECONDS[1]:
        return round(max(guide.recording.seconds, SECONDS[0]), 3)
    last = guide.hits[-1] if guide.hits else guide.end
    return round(min(max(last + _TAIL_SECONDS, _LEAST_SECONDS), SECONDS[1]), 3)


def check_fit(guide: Guide, seconds: float) -> None:
    if guide.end <= seconds + 0.001:
        return
    what = "The guide runs past"
    if guide.hits:
        place = "outside" if guide.hits[-1] >= seconds else "too near the end of"
        what = f"The hit at {guide.hits[-1]:g} s is {place}"
    raise ScoreError(
        f"{what} the take, which is {seconds:g} s long and would need {guide.end:.2f} s. "
        f"{'Move the hit' if guide.hits else 'Trim the guide'}, or raise the length; EzAudio "
        f"makes {SECONDS[1]} s at most."
    )


def steered(sound: Sound, guide: Guide, steer: str = ARRANGE, cropped: bool = True) -> Sound:
    """`cropped` is as in `Timing`, and false only to replay a take that was not."""
    if sound.generator is None:
        raise ScoreError(
            f"This sound is already {sound.recipe.kind}. Steer a plain one, straight from "
            "Describe Sound."
        )
    if sound.with_defaults:
        own = {} if steer in (ARRANGE, UNSTEERED) else CONTROLLED
        sound = sound.with_defaults(own | {"seconds": fitting_seconds(guide)})
    recipe, generator = sound.recipe, sound.generator
    assert generator
    check_fit(guide, generator.seconds)
    if steer == UNSTEERED:
        return Sound(recipe, sound.source)
    timing = Timing(steer, guide.hits, guide.recording.identity() if guide.recording else "")
    checksum = ""
    if steer == ARRANGE:
        source = _arranging(generator, sound.source, guide)
    elif isinstance(generator, Controllable):
        cropped = cropped and generator.seconds < SECONDS[1]
        source, fingerprint, checksum = generator.controlled(guide, cropped)
        timing = replace(timing, controlnet=fingerprint, cropped=cropped)
    else:
        raise ScoreError(f"The ControlNet is for EzAudio-L, not {recipe.model}. Use arrange.")
    exact = digest([recipe.exact, guide.version, checksum])
    return Sound(replace(recipe, timing=timing, exact=exact), source)


def _arranging(generator: Varier, inner: Source, guide: Guide) -> Source:
    """Its steps are those of a free take, and after the arrangement the last of them again."""
    free = len(inner.signal) - 1
    redo = next((n for n in range(free) if inner.signal[n] >= _REDO_SIGNAL), free - 1)
    if inner.signal[redo] < _LEAST_SIGNAL:
        raise ScoreError(f"With {free} steps, none is fine enough to keep a timing. Raise them.")
    shift = free - redo

    def rearranged(clean: Tensor) -> Tensor:
        take = Clip(inner.decode(clean[None])[0], inner.sample_rate)
        latent = generator.like(arranged(take, guide))[1]
        return F.pad(latent, (0, clean.shape[-1] - latent.shape[-1]))

    def advance(
        x: Tensor, steps: range, noise: StepNoise, meter: Meter, before: Tensor | None = None
    ) -> State:
        if steps.start < free:
            state = inner.advance(
                x, range(steps.start, min(steps.stop, free)), noise, meter, before
            )
            if steps.stop < free:
                return state
            clean = torch.stack(list(map(rearranged, state.clean)))
            x = add_noise(clean, inner.signal[redo], noise(-1))
            if steps.stop == free:
                return State(x, clean)
        again = range(max(steps.start, free) - shift, steps.stop - shift)
        before = before if steps.start > free else None
        return inner.advance(x, again, lambda step: noise(step + shift), meter, before)

    def decode(clean: Tensor) -> Tensor:
        """The model lets a sound creep back into the rests."""
        takes = (Clip(samples, inner.sample_rate) for samples in inner.decode(clean))
        return torch.stack([held_to(take, guide).samples for take in takes])

    return replace(
        inner,
        signal=[*inner.signal[:free], *inner.signal[redo:]],
        step_costs=[*inner.step_costs, *inner.step_costs[redo:]],
        advance=advance,
        decode=decode,
    )
