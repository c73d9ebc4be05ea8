"""The node that describes a sound for one of ComfyUI's own audio models."""

from typing import Any

from comfy_api.latest import io

from ..score_audio.rewards.prompts import remarks_on
from ..score_audio.runtime.keys import digest
from ..score_audio.settings import check_prompt
from . import jobs, wires
from .behind import conditioning_of, files_behind
from .graph import upstream
from .native import HostModel
from .wires import CATEGORY, SoundWire


class DescribeAnySound(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_DescribeAnySound",
            display_name="Describe Sound (Any Model)",
            category=CATEGORY,
            description="Says what to make with Stable Audio, ACE-Step or another audio model.",
            search_aliases=["stable audio", "ace-step"],
            inputs=[
                io.Guider.Input("guider", tooltip="The model and its prompts, from CFGGuider."),
                io.Sampler.Input("sampler", tooltip="From KSamplerSelect."),
                io.Sigmas.Input("sigmas", tooltip="The steps, from BasicScheduler."),
                io.Latent.Input("latent", tooltip="The model's empty latent. It sets the length."),
                io.Vae.Input("vae", tooltip="The model's own."),
                io.String.Input(
                    "prompt",
                    multiline=True,
                    default="a dog barking in the distance",
                    placeholder="What should the judges listen for?",
                    tooltip="What the judges listen for, up to about 50 words. The model gets its "
                    "own prompt through the guider.",
                ),
            ],
            outputs=[SoundWire.Output(display_name="sound", tooltip="For SCORE Sampler.")],
            hidden=[io.Hidden.unique_id, io.Hidden.dynprompt],
        )

    @classmethod
    def validate_inputs(cls, prompt: str | None) -> bool | str:
        return wires.problem_with(check_prompt, prompt)

    @classmethod
    def execute(cls, prompt: str, **inputs: Any) -> io.NodeOutput:
        graph, texts = upstream(cls.hidden.dynprompt.get_node, cls.hidden.unique_id)
        exact = digest([files_behind(texts), conditioning_of(inputs["guider"], inputs["sigmas"])])
        sound = HostModel(**inputs).sound(prompt, graph, exact)
        jobs.show_status(" ".join(remarks_on(sound.recipe.prompt)))
        return io.NodeOutput(sound)
