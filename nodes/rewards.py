"""Nodes that load rewards, standardize them and mix them."""

from pathlib import PurePosixPath
from typing import Any

from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.calibration import read_calibration
from ..score_audio.composite import Reward, Statistics, composite, single, standardize
from . import host
from .wires import CATEGORY, RewardWire, limits

AXES = {
    "production quality": "pq",
    "usefulness": "cu",
    "enjoyment": "ce",
    "complexity": "pc",
}
FIRST_TAKES, TYPED, CALIBRATED = "first takes", "typed values", "calibration file"
RANK = "rank aggregation"


def _clap_models() -> dict[str, str]:
    """The entries of models/clap, each with the file that finds it."""
    found = {}
    for name in host.model_files("clap"):
        path = PurePosixPath(name)
        if path.suffix.lower() == ".pt":
            found[name] = name
        elif path.name == "config.json" and path.parent.name != "roberta-base":
            found[f"{path.parent}/"] = name
    return found


class LoadClapReward(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_LoadClapReward",
            display_name="Load CLAP Reward",
            category=CATEGORY,
            description="A judge of how well a take matches its prompt.",
            inputs=[
                io.Combo.Input(
                    "checkpoint",
                    [*settings.CLAP_MODELS, "mini", *_clap_models()],
                    tooltip="Downloaded on first use. mini is a built-in toy that knows ten "
                    "sounds. Folders and LAION .pt files in models/clap are listed too.",
                )
            ],
            outputs=[RewardWire.Output(display_name="reward", tooltip="Prompt match, -1 to 1.")],
        )

    @classmethod
    def execute(cls, checkpoint: str) -> io.NodeOutput:
        from ..score_audio.rewards.clap import Clap

        if checkpoint not in (*settings.CLAP_MODELS, "mini"):
            path = host.model_path("clap", _clap_models().get(checkpoint, checkpoint))
            checkpoint = str(path.parent if checkpoint.endswith("/") else path)
        reward = single(Clap(checkpoint, host.runtime()))
        host.show_status("Mini model: knows ten sounds" if checkpoint == "mini" else "Ready")
        return io.NodeOutput(reward)


class LoadAestheticsReward(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_LoadAestheticsReward",
            display_name="Load Aesthetics Reward",
            category=CATEGORY,
            description="Audiobox Aesthetics: a judge of how a take sounds, whatever the prompt.",
            inputs=[
                io.Combo.Input(
                    "axis",
                    list(AXES),
                    tooltip="What to listen for. The paper uses production quality (PQ).",
                )
            ],
            outputs=[RewardWire.Output(display_name="reward", tooltip="A rating from 1 to 10.")],
        )

    @classmethod
    def execute(cls, axis: str) -> io.NodeOutput:
        from ..score_audio.rewards.aesthetics import Aesthetics

        reward = single(Aesthetics(host.runtime()), AXES[axis])
        host.show_status("Ready")
        return io.NodeOutput(reward)


class Standardize(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        precise = {"step": 0.01, "round": False, "extra_dict": {"precision": 4}}
        typed = [
            io.Float.Input(
                "mean", default=0.0, min=-100, max=100, tooltip="The usual score.", **precise
            ),
            io.Float.Input(
                "std",
                default=1.0,
                min=0.0001,
                max=100,
                tooltip="How far scores usually spread: their standard deviation.",
                **precise,
            ),
        ]
        files = [n for n in host.model_files("score_statistics") if n.lower().endswith(".json")]
        file = io.Combo.Input(
            "file", files, tooltip="From score-audio calibrate, in models/score_statistics."
        )
        return io.Schema(
            node_id="SCORE_Standardize",
            display_name="Standardize",
            category=CATEGORY,
            description="Puts a reward on a common scale, so that α alone decides the mix.",
            inputs=[
                RewardWire.Input("reward", tooltip="A single reward, straight from its loader."),
                io.DynamicCombo.Input(
                    "statistics",
                    [
                        io.DynamicCombo.Option(FIRST_TAKES, []),
                        io.DynamicCombo.Option(TYPED, typed),
                        io.DynamicCombo.Option(CALIBRATED, [file]),
                    ],
                    tooltip="Where the usual score and spread come from. first takes measures "
                    "them on each search, and needs no set-up.",
                ),
            ],
            outputs=[RewardWire.Output(display_name="reward", tooltip="For Composite Reward.")],
        )

    @classmethod
    def fingerprint_inputs(cls, statistics: dict[str, Any] | None = None, **_: Any) -> Any:
        """Calibrating again under the same name must count as a change."""
        name = (statistics or {}).get("file")
        return name and host.model_path("score_statistics", name).stat().st_mtime_ns

    @classmethod
    def execute(cls, reward: Reward, statistics: dict[str, Any]) -> io.NodeOutput:
        source = statistics["statistics"]
        if source == CALIBRATED:
            calibration = read_calibration(host.model_path("score_statistics", statistics["file"]))
            return io.NodeOutput(calibration.apply(reward))
        typed = Statistics(statistics["mean"], statistics["std"]) if source == TYPED else None
        return io.NodeOutput(standardize(reward, typed))


class CompositeReward(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_CompositeReward",
            display_name="Composite Reward",
            category=CATEGORY,
            description="Mixes two rewards with one slider. Chain another for a third.",
            inputs=[
                RewardWire.Input("prompt_match", tooltip="Counts alone at α = 1. Usually CLAP."),
                RewardWire.Input("quality", tooltip="Counts alone at α = 0. Usually Audiobox."),
                io.Float.Input(
                    "alpha",
                    default=settings.DEFAULT_ALPHA,
                    **limits(settings.SHARE),
                    step=0.01,
                    display_mode=io.NumberDisplay.slider,
                    tooltip="α. Left favours takes that sound well produced, right those that "
                    "match the prompt. Near 0, a clean sound of the wrong thing can win.",
                ),
                io.Combo.Input(
                    "aggregation",
                    ["SCORE", RANK],
                    tooltip="SCORE mixes standardized scores. rank aggregation, the paper's "
                    "baseline, mixes only each take's place in the order.",
                ),
            ],
            outputs=[RewardWire.Output(display_name="reward", tooltip="For SCORE Sampler.")],
            hidden=[io.Hidden.unique_id],
            not_idempotent=True,  # the reward names this node, for the panel to follow its slider
        )

    @classmethod
    def execute(
        cls, prompt_match: Reward, quality: Reward, alpha: float, aggregation: str
    ) -> io.NodeOutput:
        slider = str(cls.hidden.unique_id)
        return io.NodeOutput(composite(prompt_match, quality, alpha, aggregation == RANK, slider))
