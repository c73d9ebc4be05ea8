"""Whatever stops a run, and wherever: the message is clear, and the next run is right."""

import errno
import json
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from support.comfy import start_comfy
from support.graphs import capture, change, export_node, pick_of, search_graph
from support.toys import (
    mixed,
    noise,
    toy_judges,
    toy_sound,
    with_texts,
)

from score_audio.audio.reading import read_audio
from score_audio.editing import edited
from score_audio.errors import ScoreError
from score_audio.export.writer import export
from score_audio.ezaudio import codecs, model, text, transformer
from score_audio.ezaudio.source import describe
from score_audio.rewards import clap
from score_audio.rewards.composite import composite, single, standardize
from score_audio.runtime.devices import Placed, Runtime
from score_audio.runtime.store import Store
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Delivery, Plan, Replace, Sampling


class Cancelled(BaseException):
    pass


@contextmanager
def patched(owner, name, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, value)
        yield


@pytest.mark.parametrize("method", ["best-of-n", "evosearch", "refine"])
def test_a_cancel_at_any_moment_leaves_a_store_that_gives_the_same_takes(method):
    plan, reports = Plan(method, 5, matched=False, batch_size=2), []
    with patched(Runtime, "progress", lambda *report: reports.append(report)):
        wanted = search(toy_sound(steps=4), mixed(toy_judges()), plan).ranked

    for moment in range(len(reports)):
        sound, left = toy_sound(steps=4), iter(range(moment))

        def progress(*_, left=left):
            if next(left, None) is None:
                raise Cancelled

        with patched(Runtime, "progress", progress), pytest.raises(Cancelled):
            search(sound, mixed(toy_judges()), plan)
        assert search(sound, mixed(toy_judges()), plan).ranked == wanted


@pytest.fixture(scope="module")
def job(mini_model, mini_clap, audiobox):
    """A small repair on the real classes, which passes through every stage."""
    reward = composite(standardize(single(mini_clap)), standardize(single(audiobox)), 0.5)
    rain = describe(mini_model, "rain", Sampling(0.6, 4, guidance=1))

    def scores(store):
        """With a new sound each time, so that only the store remembers."""
        sound = with_texts(mini_model, rain.generator.encoded(), rain.recipe.sampling, "rain").sound
        repair = edited(sound, noise(0.2, 24_000), Replace(0.05, 0.15))
        takes = search(
            Renderer(repair, mini_model.runtime, store), reward, Plan("refine", 6)
        ).ranked
        return {f"{take.id} {axis}": take.scores[axis] for take in takes for axis in take.scores}

    return scores, scores(Store())


@pytest.mark.parametrize(
    "stage",
    ["Making takes", "Decoding", "Scoring with CLAP", "Scoring with Audiobox", "Evolving takes"],
)
def test_cancel_at_each_stage(job, stage):
    (scores, wanted), store = job, Store()

    def progress(_, now, done, total):
        if now == stage and done:
            raise Cancelled

    with patched(Runtime, "progress", progress), pytest.raises(Cancelled):
        scores(store)
    assert scores(store) == wanted


@pytest.mark.host
@pytest.mark.parametrize("stage", ["Reading the prompt", "Writing"])
def test_cancel_before_and_after_the_search(comfy, stage):
    graph = search_graph(f"sea waves, {stage}")
    graph["export"] = export_node(which="all takes", folder=f"cancelled {len(stage)}")
    comfy.ask("/score-probe/cancel-at", stage)
    messages = comfy.finish(comfy.queue(graph))["status"]["messages"]
    assert "execution_interrupted" in [kind for kind, _ in messages]
    comfy.run(graph)
    files = (comfy.base / f"output/cancelled {len(stage)}").iterdir()
    assert [read_audio(file).seconds for file in files] == [1] * 3


def out_of_memory(*_, **__):
    raise torch.OutOfMemoryError("Allocation on device")  # all that ComfyUI's allocator says


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (Placed, "load"),
        (codecs.MelCodec, "encode"),
        (transformer.Transformer, "read"),
        (transformer.Transformer, "forward"),
        (codecs.MelCodec, "decode"),
        (clap.ClapNetwork, "embed_audio"),
        ("audiobox", "score_windows"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_out_of_memory_at_each_stage(job, owner, name, audiobox):
    (scores, wanted), store = job, Store()
    with (
        patched(audiobox if owner == "audiobox" else owner, name, out_of_memory),
        pytest.raises(ScoreError, match=r"Out of memory.*Close other programs"),
    ):
        scores(store)
    assert scores(store) == wanted


def test_too_little_ram_to_load_a_model_is_not_called_damage(mini_model):
    def too_large(*_, **__):
        return torch.empty(2**60, dtype=torch.uint8)

    for owner, name, load in [
        (model, "read_weights", lambda: model.load_ezaudio("mini", mini_model.runtime)),
        (clap, "load_pretrained", lambda: clap.Clap("mini", mini_model.runtime)),
        (text, "load_pretrained", lambda: describe(mini_model, "rain", {}).generator.encoded()),
    ]:
        with patched(owner, name, too_large), pytest.raises(ScoreError, match="not enough RAM"):
            load()


def test_a_disk_that_fills_up_halfway_keeps_whole_files_only(tmp_path):
    takes = search(toy_sound(size=4000), mixed(toy_judges()), Plan("best-of-n", 4))
    folder, opened = tmp_path / "out", Path.open

    def room_for_two(path, *mode):
        if len(list(path.parent.iterdir())) >= 2:
            with opened(path, *mode) as file:
                file.write(bytes(100))
            raise OSError(errno.ENOSPC, "No space left on device")
        return opened(path, *mode)

    with patched(Path, "open", room_for_two), pytest.raises(ScoreError, match="No space"):
        list(export(takes, takes.usable, folder, Delivery()))
    assert [file.stat().st_size > 100 for file in folder.iterdir()] == [True, True]
    assert len(list(export(takes, takes.usable, folder, Delivery()))) == 4
    assert len(list(folder.iterdir())) == 6


REFUSALS = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**29, 3 * 2**29))
from score_audio.cli import main
for command in json.load(sys.stdin):
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        print(main(command), printed.getvalue().splitlines()[-1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_input_past_a_limit_is_refused_within_1_5_gb(tmp_path):
    sizes = {"long.wav": 2**32 - 100, "huge.csv": 2**33, "huge.json": 2**33}
    header = struct.pack("<4sI8s", b"RIFF", 2**32 - 108, b"WAVEfmt ")
    header += struct.pack("<IHHIIHH", 16, 1, 2, 48_000, 192_000, 4, 16)
    for name, size in sizes.items():
        with (tmp_path / name).open("wb") as file:
            file.write(
                header + b"data" + struct.pack("<I", size % 2**32 - 44) if "wav" in name else b""
            )
            file.truncate(size)  # sparse
    cases = {
        "generate rain --out o --takes 1000000000": "from 1 to 1024",
        "generate rain --out o --steps 1000000000": "from 1 to 200",
        "generate rain --out o --seconds 1e9": "0.5 to 10 s",
        f"generate {'a' * 10**7} --out o": "limit is 2000",
        "generate rain --out o --stats huge.json": "too large",
        "rank long.wav --prompt rain": "600 s",
        "edit long.wav rain --loop --out o": "600 s",
        "replay long.wav": "600 s",
        "evaluate huge.csv --out o": "64 MB",
    }
    commands = json.dumps([command.split() for command in cases])
    printed = subprocess.check_output(
        [sys.executable, "-c", REFUSALS], input=commands, cwd=tmp_path, text=True
    )
    for line, message in zip(printed.splitlines(), cases.values(), strict=True):
        assert line.startswith("1 score-audio: ")
        assert message in line


@pytest.mark.host
def test_with_the_hosts_cache_off_results_and_picks_are_the_same(comfy, tmp_path):
    graph = search_graph("a fire crackling", method="Refine", takes=5)
    outputs, (wanted,) = capture(comfy, graph, audio=["audition", 0])
    (result,) = outputs["audition"]["score_takes"]
    winner = max(result["takes"], key=lambda take: sum(take["parts"]))
    picked = change(change(graph, "audition", pick=pick_of(result, winner)), "mix", alpha=0.0)
    with start_comfy(tmp_path, "--cache-none") as forgetful:
        for run in (graph, picked):
            _, (found,) = capture(forgetful, run, audio=["audition", 0])
            assert torch.equal(found["waveform"], wanted["waveform"])
