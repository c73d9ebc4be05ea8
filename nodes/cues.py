"""The node that works through a cue sheet."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import folder_paths
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..score_audio import settings
from ..score_audio.api.deliveries import deliver
from ..score_audio.api.orders import read_orders
from ..score_audio.api.request import SearchRequest
from ..score_audio.errors import ScoreError
from ..score_audio.export.names import subfolder
from ..score_audio.rewards.composite import Reward
from ..score_audio.runtime.devices import Runtime
from ..score_audio.search.driver import search
from ..score_audio.settings import DEFAULT_ALPHA
from ..score_audio.takes import history
from ..score_audio.takes.ranking import Ranking
from . import host, jobs, wires
from .delivery import delivery_inputs, delivery_of
from .live import Live
from .load import located
from .search import METHOD_BY_LABEL
from .wires import CATEGORY, ModelWire, TakesWire

if TYPE_CHECKING:
    from ..score_audio.ezaudio.model import EzAudio

_EXAMPLE = "(the example for mini-2)"
_EXAMPLE_PATH = Path(__file__).resolve().parents[1] / "docs/example-cues.csv"
_NOTES_SHOWN = 2


def _sheets() -> list[str]:
    files = Path(folder_paths.get_input_directory()).glob("*")
    return sorted(file.name for file in files if file.suffix.lower() in (".xlsx", ".csv", ".tsv"))


@dataclass
class _Wired:
    """The Maker of a sheet's takes, from the models on the node's wires."""

    model: "EzAudio"
    reward: Reward
    hidden: Any
    runtime: Runtime = field(default_factory=host.runtime)

    def models_of(self, request: SearchRequest) -> object:
        terms = self.reward.at(DEFAULT_ALPHA).terms  # each cue has its own
        judges = [[t.judge.fingerprint, t.axis, t.described_statistics, t.weight] for t in terms]
        return [self.model.fingerprint, self.model.precision, judges, self.reward.by_rank]

    def prepare(self, requests: Sequence[SearchRequest]) -> dict[int, str]:
        from ..score_audio.api.sounds import read_prompts

        return read_prompts(requests, self.model, self.reward, host.store())

    def search(self, request: SearchRequest) -> Ranking:
        from ..score_audio.api.sounds import sound_of

        renderer = host.renderer(sound_of(request, self.model, host.store()))
        live, reward = Live(self.hidden), self.reward.at(request.judging.alpha)
        live.file(found := search(renderer, reward, request.plan, (), live.show))
        return found


class CueSheet(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_CueSheet",
            display_name="Run Cue Sheet",
            category=CATEGORY,
            description="Makes and saves every cue of a spreadsheet, with a report.",
            search_aliases=["batch", "csv", "xlsx", "spreadsheet"],
            inputs=[
                ModelWire.Input("model", tooltip="From Load EzAudio."),
                wires.reward_input(),
                io.Combo.Input(
                    "sheet",
                    [_EXAMPLE, *_sheets()],
                    tooltip="An XLSX or CSV in ComfyUI's input folder, with a name and a prompt "
                    "in each row.",
                ),
                io.Int.Input(
                    "takes",
                    display_name="takes (0 = auto)",
                    default=0,
                    min=0,
                    max=settings.TAKES[1],
                    tooltip="The budget of each cue. 0 fits it to its kind and variations.",
                ),
                wires.seed_input(),
                io.Combo.Input("method", list(METHOD_BY_LABEL), tooltip="As in SCORE Sampler."),
                io.Combo.Input(
                    "schedule", list(settings.SCHEDULES), tooltip="As in Describe Sound."
                ),
                *delivery_inputs("audio/cues", without=("name",)),
            ],
            outputs=[
                TakesWire.Output(
                    "last", display_name="takes", tooltip="For Audition Takes: the last cue's."
                )
            ],
            hidden=wires.WHOLE_JOB,
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> str:
        """It always runs, because only a look at the folder tells what is left to make."""
        return uuid.uuid4().hex

    @classmethod
    def execute(
        cls,
        model: "EzAudio",
        reward: Reward,
        sheet: str,
        takes: int,
        seed: int,
        method: str,
        schedule: str,
        folder: str,
        **widgets: Any,
    ) -> io.NodeOutput:
        options = {"model": model.name, "seed": seed, "schedule": schedule, "alpha": reward.alpha}
        options |= {"method": METHOD_BY_LABEL[method]} | ({"takes": takes} if takes else {})
        path = _EXAMPLE_PATH if sheet == _EXAMPLE else located(sheet)
        target = subfolder(root := Path(folder_paths.get_output_directory()), folder)
        orders = read_orders(path, options, delivery_of(**widgets))
        delivered = deliver(orders, target, _Wired(model, reward, cls.hidden))
        failures = [f"{name}: {why}" for name, why in delivered.failed.items()]
        if len(failures) == len(delivered.files):
            raise ScoreError("Every cue failed.", *failures[:_NOTES_SHOWN])
        notes = [*failures, *orders.remarks, *delivered.notes][:_NOTES_SHOWN]
        report = f"See output/{delivered.report.relative_to(root).as_posix()}."
        jobs.show_status(" ".join([delivered.summary, report, *notes]))
        last = history.recall(host.store(), key) if (key := delivered.last_search) else None
        if last:
            Live(cls.hidden).file(last)
        return io.NodeOutput(last or ExecutionBlocker(None))
