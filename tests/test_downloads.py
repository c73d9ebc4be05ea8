"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import json
import os
import random
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

import huggingface_hub
import pytest
from huggingface_hub import constants
from support.toys import RUNTIME

from score_audio import mini
from score_audio.errors import ScoreError
from score_audio.ezaudio.model import load_ezaudio
from score_audio.rewards import aqa
from score_audio.runtime import download
from score_audio.runtime.devices import Runtime
from score_audio.runtime.hub import find_file, find_folder

SIZE = 6 * 2**20


class Hub(BaseHTTPRequestHandler):
    """As much of the hub's protocol as a download uses. It refuses what it does not hold."""

    COMMIT = "a" * 40

    def do_GET(self):
        parts = urlparse(self.path).path.removeprefix("/api/models").split("/")[1:]
        files = self.server.repos.get("/".join(parts[:2]))
        if files is None or self.server.status:
            return self.send_error(self.server.status or 403)
        self.server.asked.append(parts[-1])
        if parts[2:3] == ["resolve"]:
            body = files["/".join(parts[4:])].read_bytes()
        else:
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": parts[1], "sha": self.COMMIT, "siblings": siblings}).encode()
        etag, start = (
            hashlib.sha256(body).hexdigest(),
            int(self.headers.get("Range", "bytes=0-")[6:-1]),
        )
        body = body[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", etag)
        self.send_header("X-Repo-Commit", self.COMMIT)
        self.end_headers()
        if self.command == "GET":
            is_large = len(body) > 2**20
            self.server.sent += len(body) * is_large
            with suppress(ConnectionError):
                self.wfile.write(self.server.spoil(body) if is_large else body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(repos):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repos, server.asked, server.sent = repos, [], 0
        server.status, server.spoil = None, lambda body: body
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


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Holds someone/model, whose weights are `hub.weights`."""
    files = {file.name: file for file in mini.CLAP.iterdir()}
    files["model.safetensors"] = tmp_path / "weights"
    files["model.safetensors"].write_bytes(weights := random.Random(0).randbytes(SIZE))
    with serving({"someone/model": files}) as server:
        server.weights, address = weights, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(
            huggingface_hub,
            "hf_hub_url",
            lambda repo, name, revision: f"{address}/{repo}/resolve/{revision}/{name}",
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(
            huggingface_hub, "model_info", huggingface_hub.HfApi(address).model_info
        )
        yield server


def weights_of(runtime=RUNTIME):
    return (find_folder(runtime, "clap", "someone/model") / "model.safetensors").read_bytes()


def test_a_download_that_is_cut_short_says_so_and_goes_on_from_there(hub):
    hub.spoil = lambda body: body[: SIZE // 2]
    with pytest.raises(ScoreError, match=r"Could not download someone/model.*goes on where it"):
        weights_of()
    hub.spoil, hub.sent = lambda body: body, 0
    assert (weights_of(), hub.sent) == (hub.weights, SIZE // 2)


def test_a_download_that_is_cancelled_shows_its_size_first_and_goes_on_from_there(hub, monkeypatch):
    cancelled, stages = threading.Event(), []
    blocks = download.requests.Response.iter_content

    def stalling(response, size):
        for number, block in enumerate(blocks(response, size)):
            if number == 2:
                cancelled.wait()
            yield block

    class Impatient(Runtime):
        def progress(self, stage, done, total):
            stages.append((stage, done))
            if done >= 2 * 2**20:
                raise KeyboardInterrupt

    monkeypatch.setattr(download.requests.Response, "iter_content", stalling)
    with pytest.raises(KeyboardInterrupt):
        weights_of(Impatient("cpu"))
    cancelled.set()
    hub.sent = 0
    assert next(s for s in stages if "MB" in s[0])[1] == 0
    assert (weights_of(), hub.sent) == (hub.weights, SIZE // 2)


def test_weights_that_arrive_damaged_are_not_kept(hub):
    hub.spoil = lambda body: body[::-1]
    with pytest.raises(ScoreError, match="arrived damaged"):
        weights_of()
    hub.spoil = lambda body: body
    assert weights_of() == hub.weights


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "Accept its terms.*HF_TOKEN"), (429, "busy.*a few minutes")]
)
def test_a_gated_or_busy_hub_gets_advice(hub, status, advice):
    hub.status = status
    with pytest.raises(ScoreError, match=advice):
        weights_of()


def test_cancel_does_not_wait_for_a_hub_that_hangs(monkeypatch):
    asked, answered = threading.Event(), threading.Event()

    class Impatient(Runtime):
        def progress(self, stage, done, total):
            if asked.is_set():
                raise KeyboardInterrupt

    monkeypatch.setattr(huggingface_hub, "model_info", lambda _: asked.set() or answered.wait())
    with pytest.raises(KeyboardInterrupt):
        weights_of(Impatient("cpu"))
    answered.set()


def test_an_aqa_model_too_large_for_the_device_is_refused_before_it_is_fetched(hub):
    class Small(Runtime):
        def capacity_bytes(self):
            return SIZE

    with pytest.raises(ScoreError, match="needs about 7 MB of memory, and cpu has 6 MB"):
        aqa.locate("someone/model", Small("cpu"))
    assert hub.sent == 0
    with pytest.raises(ScoreError, match="needs about 7 MB"):
        aqa.locate(aqa.locate("someone/model", RUNTIME), Small("cpu"))


def test_a_file_of_an_older_revision_is_found(tmp_path, monkeypatch):
    old, new = (tmp_path / f"models--someone--model/snapshots/{name}" for name in "ab")
    for file in (old / "l.pt", new / "xl.pt"):
        file.parent.mkdir(parents=True)
        file.touch()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    assert find_file(RUNTIME, "ezaudio", "someone/model", "l.pt") == old / "l.pt"


DOWNLOADER = """
import json, huggingface_hub
from score_audio.errors import ScoreError
from score_audio.ezaudio.model import load_ezaudio
from score_audio.rewards.clap import Clap
from score_audio.runtime.devices import Runtime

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
    checkpoint, tmp_path, mini_clap
):
    released = checkpoint("tiny").parent.parent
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
    whole = tiny.stat().st_size
    assert [f"Downloading OpenSound/EzAudio ({whole / 1e6:.0f} MB)", whole, whole] in shown
    assert not {"ezaudio_s3_xl.pt", "pytorch_model.bin"} & set(server.asked)
    assert (
        f"huggingface.co/laion/refused/tree/main into {tmp_path / 'models/clap/refused'}"
        in online[2]
    )
    assert "OpenSound/EzAudio/resolve/main/ckpts/s3/ezaudio_s3_xl.pt and save it as" in no_xl
    assert no_xl.endswith(str(tmp_path / "models/ezaudio/ckpts/s3/ezaudio_s3_xl.pt"))
