"""The ComfyUI nodes: schemas, and a few lines each that call the library."""

import logging

from comfy_api.latest import ComfyExtension, io

from ..score_audio.errors import ScoreError
from ..score_audio.runtime.devices import require_recent_torch
from . import host, jobs, routes
from .any_model import DescribeAnySound
from .audition import AuditionTakes
from .cues import CueSheet
from .directions import AvoidReward, FollowTiming, LikeReward
from .edit import EditSound
from .export import ExportTakes
from .load import LoadRecordings
from .paths import with_short_errors
from .rewards import (
    CompositeReward,
    LoadAestheticsReward,
    LoadAqaReward,
    LoadClapReward,
    Standardize,
)
from .search import RankAudio, ScoreSampler
from .shape import ShapeSound
from .sound import DecodeSound, DescribeSound, LoadEzAudio, SampleSound


class ScoreExtension(ComfyExtension):
    async def on_load(self) -> None:
        host.register_model_folders()
        jobs.follow_users()
        routes.register()
        try:
            require_recent_torch()
        except ScoreError as error:  # the nodes still load, and say the same when they run
            logging.error(error)

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        nodes = [
            LoadEzAudio,
            DescribeSound,
            DescribeAnySound,
            LoadRecordings,
            EditSound,
            ShapeSound,
            SampleSound,
            DecodeSound,
            LoadClapReward,
            LoadAestheticsReward,
            LoadAqaReward,
            LikeReward,
            AvoidReward,
            FollowTiming,
            Standardize,
            CompositeReward,
            ScoreSampler,
            RankAudio,
            AuditionTakes,
            ExportTakes,
            CueSheet,
        ]
        return list(map(with_short_errors, nodes))
