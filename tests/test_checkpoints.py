"""Finding and refusing model files."""

import argparse
import os
import shutil

import numpy as np
import pytest
import torch
from support.toys import RUNTIME

from score_audio import mini
from score_audio.errors import ScoreError
from score_audio.ezaudio.model import load_ezaudio
from score_audio.models import MODELS
from score_audio.rewards.clap import Clap
from score_audio.runtime.weights import read_weights, reading


@pytest.fixture
def released(checkpoint, tmp_path):
    """A copy of the tiny checkpoint's `ckpts` folder."""
    return shutil.copytree(checkpoint("tiny").parent.parent, tmp_path / "ckpts")


def test_sizes_come_from_the_tensors_not_the_name(released):
    renamed = (released / "s3/ezaudio_s3_tiny.pt").rename(released / "s3/ezaudio_s3_xl.pt")
    sizes = load_ezaudio(renamed, RUNTIME).transformer.module.sizes
    assert (sizes.width, sizes.depth, sizes.heads, sizes.text_width) == (96, 2, 4, 512)


@pytest.mark.parametrize("flat", [False, True])
def test_l_is_found_in_the_models_folder(released, tmp_path, monkeypatch, flat):
    folder = tmp_path / "models/ezaudio"
    for source, target in [
        ("s3/ezaudio_s3_tiny.pt", "s3/ezaudio_s3_l.pt"),
        ("vae/1m.pt", "vae/1m.pt"),
    ]:
        place = folder / target.split("/")[1] if flat else folder / "ckpts" / target
        place.parent.mkdir(parents=True, exist_ok=True)
        (released / source).rename(place)
    monkeypatch.setenv("SCORE_AUDIO_MODELS", str(folder.parent))
    assert load_ezaudio("L", RUNTIME).transformer.module.sizes.width == 96


def test_training_state_beside_the_weights_is_ignored(released):
    transformer, vae = released / "s3/ezaudio_s3_tiny.pt", released / "vae/1m.pt"
    before = load_ezaudio(transformer, RUNTIME).fingerprint
    saved = torch.load(vae)
    saved["state_dict"]["discriminator.weight"] = torch.ones(3)
    extras = {"args": argparse.Namespace(out=released), "best": np.float32(1), "rng": np.arange(4)}
    torch.save(saved | extras, vae)
    with torch.serialization.safe_globals([np.dtype]):  # as ComfyUI does
        assert load_ezaudio(transformer, RUNTIME).fingerprint == before
        assert np.dtype in torch.serialization.get_safe_globals()


@pytest.mark.parametrize("load", [load_ezaudio, Clap])
@pytest.mark.parametrize("is_zip", [True, False])
def test_a_checkpoint_that_carries_code_is_refused_unrun(load, is_zip, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(
        {"model": MakesAFolder()}, tmp_path / "model.pt", _use_new_zipfile_serialization=is_zip
    )
    with pytest.raises(ScoreError, match="carries code"):
        load(tmp_path / "model.pt", RUNTIME)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("load", [load_ezaudio, Clap])
@pytest.mark.parametrize("damage", ["cut off", "empty", "web page", "foreign", "a list"])
def test_damaged_and_foreign_files_get_one_line(load, damage, released):
    path = released / "bad.pt"
    whole = (released / "s3/ezaudio_s3_tiny.pt").read_bytes()
    if damage in ("foreign", "a list"):
        torch.save({"model": {"weight": torch.ones(2)}} if damage == "foreign" else [1], path)
    else:
        path.write_bytes({"cut off": whole[:100_000], "empty": b"", "web page": b"<html>"}[damage])
    with pytest.raises(
        ScoreError, match=r"^\S*bad\.pt cannot be read as .* Download it again[^\n]*$"
    ):
        load(path, RUNTIME)


def test_torchs_format_from_before_1_6_is_read_whole_or_refused(tmp_path):
    grid = torch.arange(12.0).reshape(3, 4)
    weights = torch.nn.BatchNorm1d(2).state_dict() | {"grid": grid, "view": grid.T[1:]}
    weights |= {"half": torch.nn.Parameter(grid.bfloat16()), "none": torch.empty(0)}
    file, content = tmp_path / "old.pth", {"model": weights, "seen": np.arange(3)}
    torch.save(content, file, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_weights(file, "model"), dict(weights), atol=0, rtol=0)
    whole = file.read_bytes()
    for length in range(0, len(whole), 7):
        file.write_bytes(whole[:length])
        with pytest.raises(ScoreError, match="cut off"), reading(file, "a model"):
            read_weights(file, "model")


def test_a_missing_tensor_is_named(released):
    saved = torch.load(released / "s3/ezaudio_s3_tiny.pt")
    del saved["model"]["model.out_blocks.1.skip_norm.bias"]
    torch.save(saved, released / "s3/other.pt")
    with pytest.raises(ScoreError, match=r"no tensor out_blocks\.1\.skip_norm\.bias"):
        load_ezaudio(released / "s3/other.pt", RUNTIME)


def test_a_clap_folder_must_be_whole_and_must_be_clap(tmp_path):
    folder = shutil.copytree(mini.CLAP, tmp_path / "clap")
    shutil.copy(MODELS["mini"].file, folder / "model.safetensors")
    with pytest.raises(ScoreError, match="cannot be read as a CLAP model"):
        Clap(folder, RUNTIME)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ScoreError, match=r"add its tokenizer\.json"):
        Clap(folder, RUNTIME)


@pytest.mark.parametrize("load", [load_ezaudio, Clap])
def test_a_mistyped_path_is_not_taken_for_a_download(load):
    with pytest.raises(ScoreError, match=r"There is no .* at models/typo\.pt"):
        load("models/typo.pt", RUNTIME)
