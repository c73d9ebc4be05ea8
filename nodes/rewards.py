"""Nodes that load rewards, standardize them and mix them."""

from pathlib import Path, PurePosixPath
from typing import Any

from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.rewards.calibration import read_calibration
from ..score_audio.rewards.composite import Reward, Statistics, composite, single, standardize
from . import host, jobs
from .wires import CATEGORY, RewardWire, limits

AXES = {
    "production quality": "pq",
    "usefulness": "cu",
    "enjoyment": "ce",
    "complexity": "pc",
}
FIRST_TAKES, TYPED, CALIBRATED = "first takes", "typed values", "calibration file"
RANK = "rank aggregation"


def _installed(kind: str) -> list[str]:
    """The `.pt` files of a models folder, and its model folders with a slash at the end."""
    paths = [PurePosixPath(name) for name in host.model_files(kind)]
    folders = [path.parent for path in paths if path.name == "config.json"]
    files = [str(path) for path in paths if path.suffix.lower() == ".pt"]
    return [f"{folder}/" for folder in folders if folder.name != "roberta-base"] + files


def _installed_path(kind: str, name: str) -> Path:
    if name.endswith("/"):
        return host.model_path(kind, f"{name}config.json").parent
    return host.model_path(kind, name)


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
                    [*settings.CLAP_MODELS, "mini", *_installed("clap")],
                    tooltip="Downloaded on first use; the default is 618 MB. mini is a built-in "
                    "toy that knows ten sounds. Folders and LAION .pt files in models/clap are "
                    "listed too.",
                )
            ],
            outputs=[RewardWire.Output(display_name="reward", tooltip="Prompt match, -1 to 1.")],
        )

    @classmethod
    def execute(cls, checkpoint: str) -> io.NodeOutput:
        from ..score_audio.rewards.clap import Clap

        if checkpoint not in (*settings.CLAP_MODELS, "mini"):
            checkpoint = str(_installed_path("clap", checkpoint))
        reward = single(Clap(checkpoint, host.runtime()))
        if checkpoint == "mini":
            jobs.show_status("Mini model: knows ten sounds")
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
        return io.NodeOutput(reward)


class LoadAqaReward(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_LoadAqaReward",
            display_name="Load AQA Reward",
            category=CATEGORY,
            description="Asks Audio Flamingo 3 whether a take contains its prompt. "
            "Running it downloads about 17 GB under a non-commercial licence.",
            inputs=[
                io.Combo.Input(
                    "checkpoint",
                    [settings.AQA_MODEL, *_installed("aqa")],
                    tooltip="About 17 GB, for non-commercial use only, downloaded when this node "
                    "first runs. Folders in models/aqa are listed too.",
                ),
                io.String.Input(
                    "question",
                    default=settings.AQA_QUESTION,
                    tooltip="Asked about each take, with your prompt in place of {prompt}.",
                ),
                io.String.Input(
                    "answer",
                    default=settings.AQA_ANSWER,
                    advanced=True,
                    tooltip="The one word whose probability is the score.",
                ),
            ],
            outputs=[RewardWire.Output(display_name="reward", tooltip="A probability, 0 to 1.")],
        )

    @classmethod
    def execute(cls, checkpoint: str, question: str, answer: str) -> io.NodeOutput:
        from ..score_audio.rewards.aqa import Aqa

        if checkpoint != settings.AQA_MODEL:
            checkpoint = str(_installed_path("aqa", checkpoint))
        reward = single(Aqa(checkpoint, host.runtime(), question, answer))
        return io.NodeOutput(reward)


class Standardize(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        typed = [
            io.Float.Input(
                "mean", default=0.0, min=-100, max=100, tooltip="The usual score.", step=0.0001
            ),
            io.Float.Input(
                "std",
                default=1.0,
                min=0.0001,
                max=100,
                tooltip="How far scores usually spread: their standard deviation.",
                step=0.0001,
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
            description="Chooses the scale that a reward is put on before α mixes it.",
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
