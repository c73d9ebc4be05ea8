import os
from importlib.metadata import version
from pathlib import Path

import hypothesis
import pytest
from packaging.version import Version
from support.checkpoints import make_checkpoint
from support.comfy import HOST, NEWEST_FRONTEND, start_comfy
from support.needs import missing
from support.toys import RUNTIME

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60)
hypothesis.settings.load_profile("quick")


LONGEST_FIRST = ("browser", "test_right_take", "host", "test_mini", "test_rewards")
TRANSFORMERS = Version(version("transformers"))
DOWNLOADED = {"mini_model", "clap", "audiobox"}  # fixtures that need a model from the hub


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a server stay on one worker. The other files go to whichever is free.

    The long groups start first, so that both workers end together.
    """

    def group(item):
        shared = (name for name in ("browser", "host") if item.get_closest_marker(name))
        if item.get_closest_marker("field"):  # laion-clap takes as long as all the others
            return f"field {'with_laion' in item.fixturenames}"
        return next(shared, item.path.stem)

    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(group(item), len(places)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
        if item.get_closest_marker("transformers5") and Version("5") > TRANSFORMERS:
            item.add_marker(pytest.mark.skip(reason="AQA needs transformers 5"))
        if DOWNLOADED.intersection(item.fixturenames):
            item.add_marker(pytest.mark.download)


@pytest.fixture(scope="session", autouse=True)
def no_real_store(tmp_path_factory):
    os.environ["SCORE_AUDIO_STORE"] = str(tmp_path_factory.mktemp("store"))
    os.environ.pop("SCORE_AUDIO_STORE_GB", None)


@pytest.fixture(autouse=True)
def store_folder(tmp_path_factory, monkeypatch):
    """Each test's commands and API calls start with an empty store."""
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(folder := tmp_path_factory.mktemp("store")))
    return folder


@pytest.fixture(scope="session")
def shared_data():
    """A folder with esc10/, ezaudio/samples/ and audiocaps/, which are not ours to ship."""
    folder = os.environ.get("SCORE_TEST_DATA")
    if not folder or not Path(folder, "esc10").is_dir():
        missing("the ESC-10 recordings in $SCORE_TEST_DATA/esc10")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Makes each size of untrained EzAudio once."""
    return lambda size: make_checkpoint(size, tmp_path_factory.getbasetemp() / f"ezaudio-{size}")


@pytest.fixture(scope="session")
def mini_model():
    from score_audio.ezaudio.model import load_ezaudio

    return load_ezaudio("mini", RUNTIME)


@pytest.fixture(scope="session")
def mini_clap():
    from score_audio.rewards.clap import Clap

    return Clap("mini", RUNTIME)


@pytest.fixture(scope="session")
def clap():
    from score_audio.rewards.clap import Clap
    from score_audio.settings import CLAP_MODELS

    return Clap(CLAP_MODELS[0], RUNTIME)


@pytest.fixture(scope="session")
def audiobox():
    from score_audio.rewards.aesthetics import Aesthetics

    return Aesthetics(RUNTIME)


@pytest.fixture(scope="session")
def comfy(tmp_path_factory):
    if not (HOST / "main.py").exists():
        missing("ComfyUI: run scripts/dev.py setup, or set COMFYUI_PATH")
    with start_comfy(tmp_path_factory.mktemp("comfy")) as server:
        yield server


@pytest.fixture(scope="session")
def newest(tmp_path_factory):
    if not NEWEST_FRONTEND.is_dir():
        missing("the newest frontend: run scripts/dev.py setup")
    with start_comfy(
        tmp_path_factory.mktemp("newest"), "--front-end-root", NEWEST_FRONTEND
    ) as server:
        yield server


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import Error
    from support.browser import start_browser

    try:
        with start_browser() as chromium:
            yield chromium
    except Error as error:
        missing(f"Chromium ({error.message.splitlines()[0]})")


@pytest.fixture(scope="session")
def cnn14_file(tmp_path_factory):
    from support.panns import save_cnn14

    return save_cnn14(tmp_path_factory.mktemp("panns") / "Cnn14.pth")
