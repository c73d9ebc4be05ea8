"""Finding, downloading and refusing model files."""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlparse

import huggingface_hub
import numpy as np
import pytest
import torch
from support.toys import RUNTIME

from score_audio import mini
from score_audio.errors import ScoreError
from score_audio.ezaudio.model import load_ezaudio
from score_audio.hub import find_file
from score_audio.rewards.clap import Clap
from score_audio.runtime import Runtime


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
def test_a_checkpoint_that_carries_code_is_refused_unrun(load, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": MakesAFolder()}, tmp_path / "model.pt")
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


def test_a_missing_tensor_is_named(released):
    saved = torch.load(released / "s3/ezaudio_s3_tiny.pt")
    del saved["model"]["model.out_blocks.1.skip_norm.bias"]
    torch.save(saved, released / "s3/other.pt")
    with pytest.raises(ScoreError, match=r"no tensor out_blocks\.1\.skip_norm\.bias"):
        load_ezaudio(released / "s3/other.pt", RUNTIME)


def test_a_clap_folder_must_be_whole_and_must_be_clap(tmp_path):
    folder = shutil.copytree(mini.CLAP, tmp_path / "clap")
    shutil.copy(mini.GENERATORS["mini"], folder / "model.safetensors")
    with pytest.raises(ScoreError, match="cannot be read as a CLAP model"):
        Clap(folder, RUNTIME)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ScoreError, match=r"add its tokenizer\.json"):
        Clap(folder, RUNTIME)


@pytest.mark.parametrize("load", [load_ezaudio, Clap])
def test_a_mistyped_path_is_not_taken_for_a_download(load):
    with pytest.raises(ScoreError, match=r"There is no .* at models/typo\.pt"):
        load("models/typo.pt", RUNTIME)


def test_a_file_of_an_older_revision_is_found_and_one_that_never_came_is_named(
    tmp_path, monkeypatch
):
    old, new = (tmp_path / f"models--someone--model/snapshots/{name}" for name in "ab")
    for file in (old / "l.pt", new / "xl.pt"):
        file.parent.mkdir(parents=True)
        file.touch()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: str(new))  # offline
    assert find_file(RUNTIME, "ezaudio", "someone/model", "l.pt") == old / "l.pt"
    with pytest.raises(ScoreError, match=r"Could not download.*vae\.pt and save it as"):
        find_file(RUNTIME, "ezaudio", "someone/model", "vae.pt")


def test_cancel_does_not_wait_for_a_download(monkeypatch):
    class Impatient(Runtime):
        def progress(self, stage, done, total):
            raise KeyboardInterrupt

    stalled = threading.Event()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: stalled.wait())
    with pytest.raises(KeyboardInterrupt):
        find_file(Impatient("cpu"), "clap", "someone/slow", "model.pt")
    stalled.set()


def test_a_torchaudio_that_does_not_fit_is_named(tmp_path):
    (tmp_path / "torchaudio.py").write_text("raise OSError('undefined symbol')")
    command = [sys.executable, "-m", "score_audio", "replay", "take.wav"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert f"torchaudio that was built for torch {torch.__version__}" in line


class Hub(BaseHTTPRequestHandler):
    """As much of the hub's protocol as a download uses. It refuses what it does not hold."""

    COMMIT = "a" * 40

    def do_GET(self):
        parts = urlparse(self.path).path.removeprefix("/api/models").split("/")[1:]
        files = self.server.repos.get("/".join(parts[:2]))
        if files is None:
            return self.send_error(403)
        self.server.asked.append(parts[-1])
        if parts[2:3] == ["resolve"]:
            body = files["/".join(parts[4:])].read_bytes()
        elif parts[2:3] == ["tree"]:
            rows = [
                {
                    "type": "file",
                    "path": n,
                    "size": f.stat().st_size,
                    "oid": hashlib.sha1(f.read_bytes()).hexdigest(),
                }
                for n, f in files.items()
            ]
            body = json.dumps(rows).encode()
        else:
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": parts[1], "sha": self.COMMIT, "siblings": siblings}).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", self.COMMIT)
        self.end_headers()
        if self.command == "GET":
            cut = self.server.cutting and parts[2:3] == ["resolve"]
            self.wfile.write(body[: len(body) // 2] if cut else body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(repos):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repos, server.asked, server.cutting = repos, [], False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def run_against(server, program, folder):
    """In a process of its own, since the hub's client reads its settings once."""
    settings = {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HUB_CACHE": str(folder / "cache"),
        "HF_HUB_OFFLINE": "0",
    }
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, env=os.environ | settings, cwd=folder, text=True)


FINDER = """
from score_audio import errors, hub, runtime
try:
    print(hub.find_folder(runtime.Runtime("cpu"), "clap", "someone/clap"))
except errors.ScoreError as error:
    print(error)
"""


def test_a_download_that_is_cut_short_says_so_and_is_whole_the_next_time(tmp_path):
    files = {file.name: file for file in mini.CLAP.iterdir()}
    with serving({"someone/clap": files}) as server:
        server.cutting = True
        assert "Could not download someone/clap" in run_against(server, FINDER, tmp_path)
        server.cutting = False
        folder = Path(run_against(server, FINDER, tmp_path).strip())
    assert all((folder / name).read_bytes() == file.read_bytes() for name, file in files.items())


DOWNLOADER = """
import json, huggingface_hub
from score_audio.errors import ScoreError
from score_audio.ezaudio.model import load_ezaudio
from score_audio.rewards.clap import Clap
from score_audio.runtime import Runtime

class Watching(Runtime):
    shown = []
    def progress(self, stage, done, total):
        self.shown.append([stage, done, total])

def attempt(load, name):
    try:
        return load(name, Watching("cpu")).fingerprint
    except ScoreError as error:
        return str(error)

def attempts():
    wanted = [(load_ezaudio, "l"), (Clap, "someone/clap"), (Clap, "laion/refused")]
    return [attempt(*pair) for pair in wanted]

online = attempts()
huggingface_hub.constants.HF_HUB_OFFLINE = True
getattr(huggingface_hub.utils, "reset_sessions", list)()  # before 1.0, they keep the setting
print(json.dumps([online, attempts(), Watching.shown, attempt(load_ezaudio, "xl")]))
"""


def test_downloads_show_progress_then_work_offline_or_say_what_to_put_where(
    released, tmp_path, mini_clap
):
    tiny = released / "s3/ezaudio_s3_tiny.pt"
    repos = {
        "OpenSound/EzAudio": {
            "ckpts/s3/ezaudio_s3_l.pt": tiny,
            "ckpts/s3/ezaudio_s3_xl.pt": tiny,
            "ckpts/vae/1m.pt": released / "vae/1m.pt",
        },
        "someone/clap": {"pytorch_model.bin": tiny, **{f.name: f for f in mini.CLAP.iterdir()}},
    }
    with serving(repos) as server:
        online, offline, shown, no_xl = json.loads(run_against(server, DOWNLOADER, tmp_path))
    assert (
        online[:2]
        == offline[:2]
        == [load_ezaudio(tiny, RUNTIME).fingerprint, mini_clap.fingerprint]
    )
    whole = 1 if huggingface_hub.__version__.startswith("0.") else tiny.stat().st_size  # or bytes
    assert ["Downloading OpenSound/EzAudio", whole, whole] in shown
    assert not {"ezaudio_s3_xl.pt", "pytorch_model.bin"} & set(server.asked)
    assert (
        f"huggingface.co/laion/refused/tree/main into {tmp_path / 'models/clap/refused'}"
        in online[2]
    )
    assert "OpenSound/EzAudio/resolve/main/ckpts/s3/ezaudio_s3_xl.pt and save it as" in no_xl
    assert no_xl.endswith(str(tmp_path / "models/ezaudio/ckpts/s3/ezaudio_s3_xl.pt"))
