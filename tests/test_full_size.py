"""Whole searches on the large models. Off by default; see the markers in pyproject.toml."""

import json

import pytest
import soundfile

from score_audio.audio.loudness import as_output
from score_audio.cli import main
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.source import describe
from score_audio.rewards.clap import Clap
from score_audio.runtime.devices import Runtime
from score_audio.search.rendering import Renderer
from score_audio.settings import CLAP_MODELS, Sampling
from score_audio.takes.take import TakeId


@pytest.mark.full
def test_a_short_search_on_full_size_l_with_flan_t5_large(checkpoint, tmp_path):
    short = ["--takes", "2", "--steps", "3", "--seconds", "2", "--clap", "mini"]
    assert (
        main(["generate", "rain", "--model", str(checkpoint("l")), "--out", str(tmp_path), *short])
        == 0
    )
    listing = json.loads((tmp_path / "takes.json").read_text())
    assert listing["nfe"] == 12
    assert [soundfile.info(tmp_path / take["file"]).duration for take in listing["takes"]] == [2, 2]


@pytest.mark.pretrained
def test_the_real_clap_hears_a_dog_in_the_real_ezaudios_barking():
    runtime = Runtime()
    source = describe(load_ezaudio("l", runtime), "a dog barking", Sampling(seconds=5, steps=50))
    clip = as_output(Renderer(source, runtime).clip(TakeId(0, 0)), matched=True)
    dog, rain = Clap(CLAP_MODELS[0], runtime).score([clip] * 2, ["a dog barking", "rain falling"])
    assert dog["clap"] > rain["clap"]
