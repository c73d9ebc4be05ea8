"""Downloads, from a stand-in for the hub on loopback."""

import json
import os
import random
import ssl
import subprocess
import sys
import threading

import huggingface_hub
import pytest
import trustme
from huggingface_hub import constants
from support.hub import serving
from support.toys import RUNTIME

from score_audio import mini
from score_audio.errors import ScoreError
from score_audio.ezaudio.model import load_ezaudio
from score_audio.rewards import aqa
from score_audio.runtime import download
from score_audio.runtime.devices import Runtime
from score_audio.runtime.hub import find_file, find_folder

SIZE = 6 * 2**20


def run_against(server, program, folder, **more):
    """In a process of its own, since the hub's client reads its settings once."""
    settings = {
        "HF_ENDPOINT": server.address,
        "HF_HUB_CACHE": str(folder / "cache"),
        "HF_HUB_OFFLINE": "0",
    }
    environment = {name: value for name, value in (os.environ | settings | more).items() if value}
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, env=environment, cwd=folder, text=True)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Holds someone/model, whose weights are `hub.weights`."""
    files = {file.name: file for file in mini.CLAP.iterdir()}
    files["model.safetensors"] = tmp_path / "weights"
    files["model.safetensors"].write_bytes(weights := random.Random(0).randbytes(SIZE))
    with serving({"someone/model": files}) as server:
        server.weights, address = weights, server.address
        monkeypatch.setattr(
            huggingface_hub,
            "hf_hub_url",
            lambda repo, name, revision: f"{address}/{repo}/resolve/{revision}/{name}",
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 2**20)
        monkeypatch.setattr(download, "_PAUSES", [0] * 3)
        monkeypatch.setattr(
            huggingface_hub, "model_info", huggingface_hub.HfApi(address).model_info
        )
        yield server


def weights_of(runtime=RUNTIME):
    return (find_folder(runtime, "clap", "someone/model") / "model.safetensors").read_bytes()


@pytest.mark.parametrize("fault", ["drop", "stall", 429, 503])
@pytest.mark.parametrize("request_", ["lookup", "weights"])
def test_a_download_goes_on_by_itself_and_fetches_no_byte_twice(hub, request_, fault, monkeypatch):
    if fault == "stall":
        monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1)
    hub.faults = {request_: [fault], "size": [429]}
    assert (weights_of(), hub.sent) == (hub.weights, SIZE)
    assert not any(hub.faults.values())


def test_a_download_that_fails_for_good_says_so_and_goes_on_from_there(hub):
    hub.faults = {"weights": ["drop", 404]}
    with pytest.raises(ScoreError, match=r"Could not download someone/model.*goes on where it"):
        weights_of()
    assert (weights_of(), hub.sent) == (hub.weights, SIZE)


def test_a_download_that_is_cancelled_shows_its_size_first_and_goes_on_from_there(hub):
    stages = []

    class Impatient(Runtime):
        def progress(self, stage, done, total):
            stages.append((stage, done))
            if done >= 2 * 2**20:
                raise KeyboardInterrupt

    hub.faults = {"weights": ["stall"]}
    with pytest.raises(KeyboardInterrupt):
        weights_of(Impatient("cpu"))
    hub.released.set()
    assert next(s for s in stages if "MB" in s[0])[1] == 0
    assert weights_of() == hub.weights
    assert hub.starts.count(0) == 1


BEHIND_A_PROXY = """
from score_audio.errors import ScoreError
from score_audio.runtime import devices, download, hub
download._PAUSES = []
try:
    file = hub.find_file(devices.Runtime("cpu"), "", "someone/model", "model.safetensors")
    print(file.stat().st_size)
except ScoreError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="a test must not change the system's store")
@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_proxy_with_its_own_certificate_works_if_the_system_trusts_it(hub, is_trusted, tmp_path):
    authority, hub.tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("hub.invalid").configure_cert(hub.tls)
    trusted = tmp_path / "trusted.pem"
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(trusted)
    reads_the_store = int(huggingface_hub.__version__.split(".")[0]) >= 1
    said = run_against(
        hub,
        BEHIND_A_PROXY,
        tmp_path,
        HF_ENDPOINT="https://hub.invalid",
        https_proxy=hub.address,
        SSL_CERT_FILE=str(trusted),
        REQUESTS_CA_BUNDLE="" if reads_the_store else str(trusted),
        CURL_CA_BUNDLE="",
    )
    assert (str(SIZE) if is_trusted else "certificate is not trusted") in said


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

    monkeypatch.setattr(
        huggingface_hub, "model_info", lambda *_, **__: asked.set() or answered.wait()
    )
    with pytest.raises(KeyboardInterrupt):
        weights_of(Impatient("cpu"))
    answered.set()


@pytest.mark.transformers5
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
