"""The ComfyUI nodes: schemas, and a few lines each that call the library."""

from comfy_api.latest import ComfyExtension, io

from . import host
from .any_model import DescribeAnySound
from .audition import AuditionTakes
from .edit import EditSound
from .export import ExportTakes
from .rewards import (
    CompositeReward,
    LoadAestheticsReward,
    LoadAqaReward,
    LoadClapReward,
    Standardize,
)
from .search import RankAudio, ScoreSampler
from .sound import DecodeSound, DescribeSound, LoadEzAudio, SampleSound


class ScoreExtension(ComfyExtension):
    async def on_load(self) -> None:
        host.register_model_folders()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            LoadEzAudio,
            DescribeSound,
            DescribeAnySound,
            EditSound,
            SampleSound,
            DecodeSound,
            LoadClapReward,
            LoadAestheticsReward,
            LoadAqaReward,
            Standardize,
            CompositeReward,
            ScoreSampler,
            RankAudio,
            AuditionTakes,
            ExportTakes,
        ]
