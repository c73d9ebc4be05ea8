"""The Python API, on the mini models. test_layout.py runs the examples of its page."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from support.files import save
from support.toys import noise

import score_audio
from score_audio import Extend, Replace, ScoreError, Vary
from score_audio.audio.reading import read_audio
from score_audio.cli import main
from score_audio.export.metadata import read_record
from score_audio.models import MODELS
from score_audio.runtime.weights import read_weights

SMALL = {"model": "mini", "takes": 4, "steps": 3, "seconds": 0.6, "method": "best-of-n"}


@pytest.fixture
def passes():
    """The kinds of network that have run since it was last cleared."""
    kinds, watched = set(), {"Transformer", "AudioboxNetwork", "ClapAudioModel", "T5EncoderModel"}
    with torch.nn.modules.module.register_module_forward_hook(
        lambda module, *_: kinds.update({type(module).__name__} & watched)
    ):
        yield kinds


@pytest.mark.download
def test_python_and_the_command_share_their_takes_and_write_the_same_file(tmp_path, passes):
    takes = score_audio.generate("rain falling", **SMALL)
    assert (len(takes), takes.denoiser_calls, len(passes)) == (4, 4 * 3 * 2, 4)
    passes.clear()
    flags = [f"--{name}={value}" for name, value in SMALL.items()]
    assert main(["generate", "rain falling", *flags, "--out", str(tmp_path)]) == 0
    listed = json.loads((tmp_path / "takes.json").read_text())["takes"]
    assert ([take["take"] for take in listed], passes) == ([take.name for take in takes], set())
    ours, theirs = takes.best.export(tmp_path / "api"), tmp_path / listed[0]["file"]
    assert (ours.name, read_record(ours)) == (theirs.name, read_record(theirs))
    assert read_audio(ours).samples.equal(read_audio(theirs).samples)


@pytest.mark.download
def test_another_alpha_needs_no_model_and_equals_a_search_at_it(passes, tmp_path):
    takes = score_audio.generate("sea waves", **SMALL)
    searched = [score_audio.generate("sea waves", **SMALL, alpha=alpha) for alpha in (0, 0.3, 1)]
    score_audio.unload()
    passes.clear()
    for alpha, wanted in zip((0, 0.3, 1), searched, strict=True):
        moved = takes.at(alpha)
        assert [(take, take.reward) for take in moved] == [(take, take.reward) for take in wanted]
    record = read_record(moved.best.export(tmp_path, "WAV32F", None))
    assert [reward["weight"] for reward in record["rewards"]] == [1, 0]
    written, _ = soundfile.read(next(tmp_path.iterdir()), dtype="float32", always_2d=True)
    np.testing.assert_allclose(written.T, moved.best.audio, rtol=0.02)
    assert (passes, list(searched[0]) != list(searched[2])) == (set(), True)


@pytest.mark.download
def test_models_stay_loaded_until_their_file_changes(tmp_path, monkeypatch):
    from score_audio.ezaudio import model

    file, loads = Path(shutil.copy(MODELS["mini"].file, tmp_path)), []
    monkeypatch.setattr(
        model, "read_weights", lambda *given: loads.append(1) or read_weights(*given)
    )
    options = SMALL | {"model": file, "clap": "mini", "takes": 1}
    first = score_audio.generate("rain", **options).best.audio
    score_audio.generate("sea waves", **options)
    assert len(loads) == 1
    file.unlink()
    shutil.copy(MODELS["mini-2"].file, file)
    assert not np.allclose(score_audio.generate("rain", **options).best.audio, first, atol=0.01)


@pytest.mark.download
def test_a_notebook_gets_players_and_the_prompt_stays_text():
    takes = score_audio.generate("<script>rain</script>", **SMALL)
    page = takes._repr_html_()
    assert ("<script>" in page, "&lt;script&gt;" in page, "not EzAudio" in page) == (0, 1, 1)
    players = re.findall(r'<audio controls src="data:audio/flac;base64,(.*?)"', page)
    for player, take in zip(players, takes, strict=True):
        heard, rate = soundfile.read(io.BytesIO(base64.b64decode(player)))
        assert (rate, np.corrcoef(heard, take.audio[0])[0, 1] > 0.9999) == (take.sample_rate, True)


@pytest.mark.download
def test_an_array_a_file_and_a_take_can_be_edited(tmp_path):
    clip, options = noise(1, 44_100, channels=2), SMALL | {"takes": 1, "seconds": 1}
    before = clip.samples.numpy().copy()
    sources = (clip.samples.numpy(), 44_100), save(tmp_path / "in.wav", clip, "FLOAT")
    of_array, of_file = (
        score_audio.edit(source, "rain", Replace(0.4, 0.6), **options) for source in sources
    )
    np.testing.assert_array_equal(of_array.best.audio, of_file.best.audio)
    np.testing.assert_array_equal(of_file.best.audio[:, :16_000], before[:, :16_000])
    np.testing.assert_array_equal(clip.samples, before)
    assert of_file.denoiser_calls == 0
    longer = score_audio.edit(of_file.best, "rain", Extend(0.3), **options).best
    assert (longer.audio.shape, longer.export(tmp_path).name) == ((2, 57_330), "in_01.wav")


@pytest.mark.download
def test_a_ranking_names_what_it_skips_and_exports_files_as_they_are(tmp_path, caplog):
    kept = save(tmp_path / "in/rain.flac", noise(0.5))
    save(tmp_path / "in/silence.wav", noise(0.5).scaled(0))
    (tmp_path / "in/broken.wav").write_text("hello")
    takes = score_audio.rank(tmp_path / "in", "rain, no music", clap="mini", quality="CE")
    assert list(takes.rejected.values()) == ["silent"]
    assert ("avoid" in takes.remarks[0], "broken.wav" in takes.remarks[1]) == (True, True)
    assert (caplog.messages, set(takes.best.scores)) == (takes.remarks, {"clap", "ce"})
    assert read_audio(takes.best.export(tmp_path / "out")).samples.equal(read_audio(kept).samples)
    with pytest.raises(ScoreError, match="your own file"):
        takes.best.pick()
    save(kept, noise(0.6))
    with pytest.raises(ScoreError, match="changed or gone"):
        takes.best.export(tmp_path / "out")


@pytest.mark.download
def test_numpys_numbers_are_as_good_as_pythons(tmp_path):
    numbers = {"takes": np.int64(2), "seed": np.arange(4)[3], "guidance": np.float32(2.5)}
    takes = score_audio.generate("rain", **SMALL | numbers)
    plain = score_audio.generate("rain", **SMALL | {"takes": 2, "seed": 3, "guidance": 2.5})
    assert (list(takes), len(takes.variations(np.int32(2)))) == (list(plain), 2)
    edits = score_audio.edit(takes.best, "rain", Vary(np.float32(0.25)), **SMALL | numbers)
    file = edits.at(np.float32(0.25)).best.export(tmp_path, rate=np.int64(8000), lufs=np.int8(-30))
    assert read_record(file)["delivery"] == {"encoding": "wav24", "sample_rate": 8000, "lufs": -30}
    with pytest.raises(ScoreError, match="takes a folder"):
        takes.best.export(tmp_path / "rain.wav")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: score_audio.generate("rain", take=3), TypeError, "no option take.*takes"),
        (lambda: score_audio.rank(".", "rain", seed=3), TypeError, "no option seed"),
        (lambda: score_audio.generate("rain", takes=2.5), ScoreError, "whole number"),
        (lambda: score_audio.generate("rain", alpha=2), ScoreError, "from 0 to 1"),
        (lambda: score_audio.generate("rain", method="best"), ScoreError, "one of refine"),
        (lambda: score_audio.generate("rain", device="toaster"), ScoreError, "cannot be used"),
        (lambda: score_audio.rank([], "rain"), ScoreError, "nothing to rank"),
        (lambda: score_audio.edit("in.wav", "rain", "vary"), TypeError, "such as Vary"),
        (
            lambda: score_audio.edit((np.ones((900, 2)), 8000), "rain", Vary()),
            ScoreError,
            "Transpose",
        ),
        (lambda: score_audio.generate("rain", seed=True), ScoreError, "whole number"),
        (lambda: score_audio.generate(["rain"]), TypeError, "one string"),
        (lambda: score_audio.generate("rain", avoid=[3]), TypeError, "one string"),
        (lambda: score_audio.edit(np.ones(9), "rain", Vary()), TypeError, "array, rate"),
        (lambda: score_audio.edit((np.full(9, 3e4), 8000), "rain", Vary()), ScoreError, "32768"),
        (lambda: score_audio.search_for, AttributeError, "no attribute"),
    ],
)
def test_mistakes_get_messages_before_any_model_is_looked_for(call, error, message):
    with pytest.raises(error, match=message):
        call()
