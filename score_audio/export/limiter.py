"""A true-peak limiter: FFmpeg's own, keyed by the peaks between the samples."""

from dataclasses import replace
from fractions import Fraction

import av
import av.filter
import numpy as np
import torch
from numpy.typing import NDArray

from ..audio.clip import Clip

_SETTINGS = "limit=1:attack=2:release=30:level=0:latency=1"
_SETTLING_SECONDS = 0.25
_FRAME = 2**16


def limited(clip: Clip, peaks: NDArray[np.float32]) -> Clip:
    """Turned down smoothly, in all channels alike, wherever `peaks` pass 1."""
    margin = round(_SETTLING_SECONDS * clip.sample_rate)
    key = np.pad(peaks.clip(1e-3), margin, "wrap" if clip.loops else "edge").astype(np.float64)
    gains = (_through_ffmpeg(key, clip.sample_rate) / key)[margin:-margin]
    return replace(clip, samples=clip.samples * torch.from_numpy(gains).float())


def _through_ffmpeg(key: NDArray[np.float64], rate: int) -> NDArray[np.float64]:
    graph = av.filter.Graph()
    kind = {"format": "dbl", "layout": "mono"}
    source = graph.add_abuffer(sample_rate=rate, time_base=Fraction(1, rate), **kind)  # type: ignore[arg-type]
    graph.link_nodes(source, graph.add("alimiter", _SETTINGS), graph.add("abuffersink")).configure()
    for start in range(0, len(key), _FRAME):
        frame = av.AudioFrame.from_ndarray(key[None, start : start + _FRAME], **kind)
        frame.sample_rate, frame.pts = rate, start
        graph.push(frame)
    graph.push(None)
    parts, left = [], len(key)
    while left > 0:
        parts.append(graph.pull().to_ndarray()[0].astype(np.float64))
        left -= len(parts[-1])
    return np.concatenate(parts)[: len(key)]
