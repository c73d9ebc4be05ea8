"""Nodes that load EzAudio, describe a sound and make one plain take of it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io
from torch.nn.utils.rnn import pad_sequence

from ..score_audio import settings
from ..score_audio.diffusion.source import Sound
from ..score_audio.errors import ScoreError
from ..score_audio.models import MODELS, named_model
from ..score_audio.rewards.prompts import remarks_on, require_english
from ..score_audio.settings import Sampling, check_prompt
from ..score_audio.takes.take import TakeId
from . import host, jobs, wires
from .wires import CATEGORY, ModelWire, SoundWire, limits

if TYPE_CHECKING:
    from ..score_audio.ezaudio.model import EzAudio

BUILT_IN = {model.title: name for name, model in MODELS.items()}
# The values that leave a setting to the model and the edit, as leaving out a flag does.
_MODELS_OWN = {"seconds": 0, "steps": 0, "guidance": 0, "rescale": -1}


def _own(name: str, span: tuple[float, float]) -> dict[str, Any]:
    own = _MODELS_OWN[name]
    return {"display_name": f"{name} ({own} = auto)", "default": own, "min": own, "max": span[1]}


def _transformer_files() -> list[str]:
    return [
        name
        for name in host.model_files("ezaudio")
        if name.lower().endswith((".pt", ".pth", ".ckpt", ".safetensors"))
        and not name.startswith("flan-t5")
        and Path(name).name not in ("1m.pt", "s3_l_energy.pt")
    ]


class LoadEzAudio(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_LoadEzAudio",
            display_name="Load EzAudio",
            category=CATEGORY,
            description="Loads the model that makes the takes, downloading it on first use.",
            inputs=[
                io.Combo.Input(
                    "model",
                    [*BUILT_IN, *_transformer_files()],
                    tooltip="L is the paper's model and XL is larger. mini-2 is a built-in toy "
                    "that knows ten sounds, and mini its forerunner. Files in models/ezaudio are "
                    "listed too.",
                ),
                io.Combo.Input(
                    "precision",
                    list(settings.PRECISIONS),
                    advanced=True,
                    tooltip="auto is fp16 on a GPU that does it well, and otherwise fp32. A take "
                    "that overflows fp16 is redone in fp32.",
                ),
                io.Boolean.Input(
                    "compile",
                    default=False,
                    optional=True,
                    advanced=True,
                    tooltip="Run the model through torch.compile. The first take waits for it, "
                    "and a GPU needs Triton.",
                ),
            ],
            outputs=[ModelWire.Output(display_name="model", tooltip="For Describe Sound.")],
        )

    @classmethod
    def execute(cls, model: str, precision: str, compile: bool = False) -> io.NodeOutput:
        from ..score_audio.ezaudio.model import load_ezaudio

        named = BUILT_IN.get(model) or host.model_path("ezaudio", model)
        loaded = load_ezaudio(named, host.runtime(), precision, compile)
        if named_model(named).is_mini:
            jobs.show_status("Mini model: ten sounds, rough audio")
        return io.NodeOutput(loaded)


class DescribeSound(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_DescribeSound",
            display_name="Describe Sound",
            category=CATEGORY,
            description="Says what to make. Its takes are kept, so none is made twice.",
            inputs=[
                ModelWire.Input("model", tooltip="From Load EzAudio."),
                io.String.Input(
                    "prompt",
                    multiline=True,
                    default="a dog barking in the distance",
                    placeholder="What should it sound like?",
                    tooltip="What you want to hear, in plain English, up to about 50 words.",
                ),
                io.String.Input(
                    "avoid", default="", tooltip="What you do not want to hear. Usually empty."
                ),
                io.Float.Input(
                    "seconds",
                    **_own("seconds", settings.SECONDS),
                    step=0.001,  # the frontend rounds typed values to the step's digits
                    tooltip="The length of each take, from 0.5 to 10. 0 is the model's own: 10 for "
                    "EzAudio.",
                ),
                io.Int.Input(
                    "steps",
                    **_own("steps", settings.STEPS),
                    tooltip="More take longer and may sound cleaner. 0 is the model's own: 100 for "
                    "EzAudio.",
                ),
                io.Float.Input(
                    "guidance",
                    **_own("guidance", settings.GUIDANCE),
                    step=0.1,
                    tooltip="How hard takes are pushed towards the prompt, from 1, where they cost "
                    "half as much and avoid has no effect. 0 is the model's own.",
                ),
                io.Float.Input(
                    "rescale",
                    **_own("rescale", settings.SHARE),
                    step=0.05,
                    round=0.01,
                    advanced=True,
                    tooltip="Tames the harshness that strong guidance adds. 0 turns it off, and -1 "
                    "is the model's own.",
                ),
                io.Float.Input(
                    "eta",
                    default=Sampling.eta,
                    **limits(settings.SHARE),
                    step=0.05,
                    round=0.01,
                    advanced=True,
                    tooltip="How much fresh randomness each step adds.",
                ),
                io.Combo.Input(
                    "schedule",
                    list(settings.SCHEDULES),
                    default=settings.FULL,  # for saved graphs; web/ sets a new node to quick
                    optional=True,
                    tooltip="quick skips most of the steps, for takes in under a quarter of the "
                    "time. full makes them all, as the paper does.",
                ),
            ],
            outputs=[SoundWire.Output(display_name="sound", tooltip="For SCORE Sampler.")],
        )

    @classmethod
    def validate_inputs(cls, prompt: str | None) -> bool | str:
        return wires.problem_with(check_prompt, prompt)

    @classmethod
    def execute(cls, model: "EzAudio", prompt: str, avoid: str, **sampling: Any) -> io.NodeOutput:
        from ..score_audio.ezaudio.source import describe

        require_english(prompt, avoid)
        asked = {name: value for name, value in sampling.items() if value != _MODELS_OWN.get(name)}
        sound = describe(model, prompt, asked, avoid, host.store())
        used, steps = model.defaults.given(asked), sound.steps
        kind = " quick" * (used.schedule == settings.QUICK)
        summary = f"{used.seconds:g} s, {steps}{kind} step{'s' * (steps > 1)}"
        jobs.show_status(" ".join(remarks_on(prompt, avoid)) or summary)
        return io.NodeOutput(sound)


class SampleSound(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_SampleSound",
            display_name="Sample Sound",
            category=CATEGORY,
            description="Makes one take, with no search and no judging.",
            inputs=[wires.sound_input(), wires.seed_input()],
            outputs=[io.Latent.Output(display_name="latent", tooltip="For Decode Sound.")],
        )

    @classmethod
    def execute(cls, sound: Sound, seed: int) -> io.NodeOutput:
        latent = host.renderer(sound).latent(TakeId(seed, 0))
        return io.NodeOutput({"samples": latent[None]})


class DecodeSound(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_DecodeSound",
            display_name="Decode Sound",
            category=CATEGORY,
            description="Turns a take's latent into audio.",
            inputs=[
                wires.sound_input(),
                io.Latent.Input("latent", tooltip="From Sample Sound or SCORE Sampler."),
                wires.loudness_input(
                    "matched brings the take to -23 LUFS. as generated keeps its level, unless "
                    "it would clip."
                ),
            ],
            outputs=[io.Audio.Output(display_name="audio", tooltip="The take.")],
        )

    @classmethod
    def execute(cls, sound: Sound, latent: dict[str, Any], loudness: str) -> io.NodeOutput:
        latents = latent["samples"]
        if tuple(latents.shape[1:]) != sound.source.shape:
            raise ScoreError(
                f"This latent is {list(latents.shape[1:])}, but the sound's are "
                f"{list(sound.source.shape)}. Wire in the sound that it was sampled from."
            )
        matched = loudness == wires.MATCHED
        decoded = host.renderer(sound).decode(list(latents.cpu().float()))
        clips = [sound.finish.deliver(clip, matched) for clip in decoded]
        waveform = pad_sequence([clip.samples.T for clip in clips], batch_first=True).mT
        return io.NodeOutput({"waveform": waveform, "sample_rate": sound.source.sample_rate})
