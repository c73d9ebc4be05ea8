"""The take store: nothing is made twice, and nothing picked is lost, whatever goes wrong."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.comfy import ROOT
from support.files import field_recording
from support.stores import FOUR, REFINE, SIZE, TAKE_BYTES, run
from support.toys import RUNTIME, mixed, noise, toy_judges, toy_sound

from score_audio.audio.reading import read_audio
from score_audio.diffusion.source import Finish
from score_audio.editing import edited
from score_audio.errors import ScoreError
from score_audio.export.record import take_record
from score_audio.export.writer import export
from score_audio.ezaudio.source import describe
from score_audio.runtime.database import INDEX, VERSION
from score_audio.runtime.entries import AUDIO, SEARCH
from score_audio.runtime.store import Store, open_store
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Delivery, Extend, Loop, Plan, Replace, Vary
from score_audio.takes import history
from score_audio.takes.picks import Pick, audition, mark_picked
from score_audio.takes.sources import keep_sources


def outcome(takes):
    return takes.search.nfe, takes.ranked  # which hold a checksum of each take's audio


@pytest.fixture(scope="module")
def unbroken():
    return outcome(run(Store())[0])


@pytest.mark.parametrize("method", ["best-of-n", "evosearch", "refine"])
def test_the_same_request_costs_nothing_after_another_prompt_and_a_restart(method, tmp_path):
    plan = replace(REFINE, method=method)
    first, calls, scored = run(Store(tmp_path), plan)
    assert (calls, scored) == (first.search.nfe, 2 * len(first.ranked))
    run(Store(tmp_path), plan, prompt="another toy")
    again, *work = run(Store(tmp_path), plan)
    assert (work, again.search.nfe_done, outcome(again)) == ([0, 0], 0, outcome(first))
    recalled = history.recall(Store(tmp_path), first.key, Finish())
    assert (outcome(recalled), recalled.mix) == (outcome(first), first.mix)
    assert take_record(recalled, recalled.best) == take_record(first, first.best)


def test_takes_arrive_from_the_first_batch_on_and_a_stopped_search_is_kept(tmp_path):
    counts, store = [], Store(tmp_path)

    def listen(takes):
        counts.append(len(takes.ranked))
        if counts == [2, 4, 6, 8]:
            raise InterruptedError

    plan = replace(REFINE, method="best-of-n", budget=20)
    with pytest.raises(InterruptedError):
        run(store, plan, listen)
    assert [(s.kept, s.finished) for s in history.past_searches(store)] == [(8, False)]
    run(store, plan, listen)
    assert counts[4:] == [*range(2, 17, 2), 20]
    assert [(s.kept, s.finished) for s in history.past_searches(store)] == [(20, True)]


def test_ctrl_c_judges_the_takes_that_were_denoised():
    sound, heard = toy_sound(), []
    decode, interruptions = sound.source.decode, iter([False, True, False])

    def interrupted(clean):
        if next(interruptions):
            raise KeyboardInterrupt
        return decode(clean)

    sound.source.decode = interrupted
    with pytest.raises(KeyboardInterrupt):
        search(sound, mixed(toy_judges()), replace(FOUR, budget=8, batch_size=2), (), heard.append)
    assert ([len(takes.ranked) for takes in heard], sound.source.calls) == ([2, 4], 4 * 40)


def test_what_was_heard_is_exported_though_rendering_again_would_differ(tmp_path):
    def jittery(store):
        sound = toy_sound(store=store, size=SIZE)
        sound.source.decode = lambda clean: 0.1 * clean[:, None] + 0.01 * torch.randn(1, 1, SIZE)
        return search(sound, mixed(toy_judges()), FOUR)

    heard = jittery(Store(tmp_path / "store"))
    for store, is_same in ((Store(tmp_path / "store"), True), (Store(), False)):
        later = jittery(store)
        (take,) = [take for take in later.ranked if take.id == heard.best.id]
        (file,) = export(later, [take], tmp_path, Delivery("wav32f", None))
        assert read_audio(file).samples.equal(heard.audio(heard.best).samples) == is_same


CHILD = """
import os, signal, sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from test_store import *
from score_audio.runtime.keys import digest

def forked(job):
    if not (pid := os.fork()):
        job()
        os._exit(0)
    return pid

def killed_at(moment, folder):
    left, write = iter(range(moment)), Path.write_bytes
    def write_or_die(path, content):
        if next(left, None) is None:
            write(path, content[: len(content) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
        return write(path, content)
    Path.write_bytes = write_or_die
    run(Store(folder))

def racing(folder):
    for seed in range(8):
        sound = toy_sound(store=Store(folder / str(seed)), size=SIZE)
        sound.source.decode = lambda clean: 0.1 * clean[:, None] + 1e-9 * os.getpid()
        takes = search(sound, mixed(toy_judges()), REFINE)
        os.write(1, f"{seed} {digest(repr(outcome(takes)))} {takes.remarks}\\n".encode())

torch.set_num_threads(1)
folder = Path(sys.argv[3])
if sys.argv[2] == "kill":
    for moment in range(0, 24, 3):
        print(os.waitpid(forked(lambda: killed_at(moment, folder / str(moment))), 0)[1], flush=True)
else:
    for pid in [forked(lambda: racing(folder)) for _ in range(3)]:
        os.waitpid(pid, 0)
"""
forks = pytest.mark.skipif(sys.platform != "linux", reason="it forks, to import torch only once")


def in_children(job, folder):
    command = [sys.executable, "-c", CHILD, ROOT / "tests", job, folder]
    return subprocess.check_output(command, text=True).splitlines()


@forks
def test_after_kill_9_in_mid_write_a_search_goes_on_and_ends_the_same(tmp_path, unbroken):
    assert in_children("kill", tmp_path) == ["9"] * 8
    resumed = [run(Store(tmp_path / str(moment))) for moment in range(0, 24, 3)]
    assert all(outcome(takes) == unbroken and not takes.remarks for takes, *_ in resumed)
    calls = [calls for _, calls, _ in resumed]
    assert calls == sorted(calls, reverse=True)
    assert (calls[0], calls[-1] < calls[0] / 5) == (unbroken[0], True)


@forks
def test_processes_that_race_through_one_search_agree_on_every_take(tmp_path):
    lines = in_children("race", tmp_path)
    assert (len(lines), len(set(lines))) == (24, 8)
    assert all(line.endswith("[]") for line in lines)


def test_on_a_full_disk_the_search_ends_with_a_remark_and_is_kept_once_there_is_room(
    tmp_path, unbroken, monkeypatch
):
    store, write = Store(tmp_path), Path.write_bytes

    def room_for_five(path, content):
        if len(list(tmp_path.rglob("*.safetensors"))) >= 5:
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", room_for_five)
        takes, *_ = run(store)
    assert outcome(takes) == unbroken
    assert "cannot be written (No space left on device)" in takes.remarks[0]
    assert takes.audio(takes.best).samples.shape == (1, SIZE)
    assert run(store, FOUR, prompt="another toy")[0].remarks == []
    assert run(Store(tmp_path))[1:] == (0, 0)


@pytest.mark.parametrize("obstacle", ["a file", "a newer release"])
def test_a_store_that_cannot_be_used_gives_a_remark_and_is_left_alone(obstacle, tmp_path, unbroken):
    folder = tmp_path / "store"
    if obstacle == "a file":
        folder.write_text("mine")
    else:
        folder.mkdir()
        with closing(sqlite3.connect(folder / INDEX)) as index:
            index.execute(f"PRAGMA user_version = {VERSION + 1}")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    takes, *_ = run(Store(folder))
    assert (outcome(takes), "SCORE_AUDIO_STORE" in takes.remarks[0]) == (unbroken, True)
    assert before == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}


@settings(max_examples=15)
@given(st.randoms(use_true_random=False))
def test_damaged_entries_are_made_again(tmp_path_factory, unbroken, rng):
    folder = tmp_path_factory.mktemp("damaged")
    run(Store(folder))
    flipped, cut, gone = rng.sample(sorted(folder.rglob("*.safetensors")), 3)
    flipped.write_bytes(flipped.read_bytes()[:-1] + bytes([flipped.read_bytes()[-1] ^ 1]))
    os.truncate(cut, rng.randrange(200))
    gone.unlink()
    with closing(sqlite3.connect(folder / INDEX)) as index, index:
        change = "UPDATE entries SET content = x'7b7d' WHERE content NOT NULL AND rowid % 4 = ?"
        index.execute(change, [rng.randrange(4)])
    takes, calls, _ = run(Store(folder))
    assert (outcome(takes), calls <= 3 * 40) == (unbroken, True)
    assert all(takes.audio(take).peak > 0 for take in takes.ranked)
    assert run(Store(folder))[1:] == (0, 0)


def test_an_index_that_is_no_database_is_set_aside_and_the_store_begins_anew(tmp_path, unbroken):
    (tmp_path / INDEX).write_bytes(b"no database" * 1000)
    takes, *_ = run(Store(tmp_path))
    assert (outcome(takes), "was damaged" in takes.remarks[0]) == (unbroken, True)
    (aside,) = tmp_path.glob(f"damaged-*/{INDEX}")
    assert aside.read_bytes().startswith(b"no database")
    assert run(Store(tmp_path))[1:] == (0, 0)


def test_the_least_recently_used_go_first_and_a_picked_take_never(tmp_path):
    store = Store(tmp_path, max_bytes=14 * TAKE_BYTES)
    first = run(store, FOUR, prompt="picked")[0]
    pick = Pick(str(first.ranked[2].id), first.sound_key, first.key, holds=True)
    heard = first.audio(audition(first, pick, store).picked.take).samples
    for prompt in ("old", "used again", "newer", "used again", "newest", "latest"):
        run(store, FOUR, prompt=prompt)
        on_disk = sum(file.stat().st_size for file in tmp_path.rglob("*.safetensors"))
        assert on_disk < store.size <= store.max_bytes
    kept = {
        search.prompt: (search.kept, list(search.picks)) for search in history.past_searches(store)
    }
    whole = dict.fromkeys(["used again", "newest", "latest"], (4, []))
    assert kept == whole | {"picked": (1, [pick.take])}

    sound = toy_sound(store=store, size=SIZE, prompt="picked")
    held = search(sound, mixed(toy_judges(), 1), FOUR, [pick])
    assert (held.audio(held.find(pick.take)).samples.equal(heard), sound.source.calls) == (True, 0)
    assert held.remarks[0].startswith("3 of this search's takes")
    with pytest.raises(ScoreError, match=r"has left the store.*Run again"):
        first.audio(first.best)

    mark_picked(store, pick.search, pick.take, picked=False)
    store.clear()
    assert (store.size, list(tmp_path.rglob("*.safetensors"))) == (0, [])


@pytest.mark.parametrize("edit", [Replace(0.4, 0.6, channels="R"), Extend(0.3), Loop(0.3), Vary()])
def test_a_picked_edit_is_exported_from_the_store_alone(edit, tmp_path, mini_model):
    source = field_recording(tmp_path / "SC12.wav", noise(1, channels=2))
    store = Store(tmp_path / "store")
    sound = edited(describe(mini_model, "rain", {"steps": 2}), read_audio(source), edit)
    takes = search(Renderer(sound, RUNTIME, store), mixed(toy_judges()), Plan("best-of-n", 2))
    (then,) = export(takes, [takes.best], tmp_path / "then", Delivery())
    without = history.recall(store, takes.key)
    with pytest.raises(ScoreError, match="does not have the audio"):
        list(export(without, [without.best], tmp_path, Delivery()))

    keep_sources(store, takes)
    mark_picked(store, takes.key, str(takes.best.id))
    source.unlink()
    store.clear()
    recalled = history.recall(Store(store.folder), takes.key)
    (now,) = export(recalled, recalled.usable, tmp_path / "now", Delivery())
    assert (now.name, now.read_bytes()) == (then.name, then.read_bytes())
    store.clear(picks_too=True)
    assert (store.size, list(store.folder.rglob("*.safetensors"))) == (0, [])


def test_a_search_larger_than_the_cap_is_whole_until_the_next(tmp_path):
    store = Store(tmp_path, max_bytes=TAKE_BYTES)
    takes, calls, _ = run(store)
    assert (calls, all(takes.audio(take).peak for take in takes.ranked)) == (takes.search.nfe, True)
    losses = store.losses()
    run(store, replace(FOUR, budget=1), prompt="another toy")
    assert (len(store.keys(AUDIO)), store.losses()) == (1, losses + 1)


def test_clearing_leaves_no_prompt_behind_and_a_deleted_folder_comes_back(tmp_path):
    def holds_the_prompt():
        return any(b"client's secret" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())

    store = Store(tmp_path / "store")
    for seed in range(5):
        takes, *_ = run(store, replace(REFINE, seed=seed), prompt="a client's secret")
    mark_picked(store, takes.key, str(takes.best.id))
    store.clear()
    assert (holds_the_prompt(), len(store.keys(AUDIO)), len(store.keys(SEARCH))) == (True, 1, 1)
    store.clear(picks_too=True)
    assert not holds_the_prompt()
    if sys.platform != "win32":  # which does not delete open files
        shutil.rmtree(store.folder)
        run(Store(store.folder), FOUR)  # another process begins a new one
        assert (run(store, FOUR)[1], run(store)[1] > 0, run(Store(store.folder))[1]) == (0, True, 0)


@pytest.mark.parametrize("clears", [False, True])
def test_a_search_ends_whole_though_another_process_needs_room_or_clears(clears, tmp_path):
    other, meddled = Store(tmp_path, max_bytes=TAKE_BYTES), []

    def meddle(takes):
        if not meddled:
            meddled.append(other.clear() if clears else run(other, FOUR, prompt="another toy"))

    takes, calls, _ = run(Store(tmp_path), replace(FOUR, batch_size=2), meddle)
    assert all(takes.audio(take).peak for take in takes.ranked)
    assert calls == 40 * (6 if clears else 4)


def test_its_files_are_safetensors_that_only_their_owner_can_reach(tmp_path):
    run(store := Store(tmp_path / "store"), FOUR)
    files = [safetensors.torch.load_file(file) for file in store.folder.glob("tensors/*/*")]
    assert sorted(map(sorted, files)) == [["calls", "clean"]] * 4 + [["rate", "samples"]] * 4
    assert sys.platform == "win32" or store.folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("typed", ["0", "-1", "lots", "nan", "2,5"])
def test_a_cap_that_is_no_size_is_refused(typed, monkeypatch, tmp_path):
    monkeypatch.setenv("SCORE_AUDIO_STORE_GB", typed)
    with pytest.raises(ScoreError, match="number above 0"):
        open_store(tmp_path)
