"""No single damaged or missing file of the store loses a pick or its audio."""

import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from support.comfy import ROOT, wait_for
from support.stores import FOUR, TAKE_BYTES, run
from support.toys import mixed, noise, toy_judges

from score_audio.cli import main
from score_audio.runtime.database import INDEX
from score_audio.runtime.entries import PICK
from score_audio.runtime.store import Store
from score_audio.takes import history
from score_audio.takes.imported import rank_clips
from score_audio.takes.picks import Pick, mark_picked

PAGE = 4096
RELEASED = ROOT / "tests/fixtures/version-3"


def audio_of(store, pick):
    choice = pick.recall(store)
    return choice and choice.takes.audio(choice.take).digest()


def picked(store, takes, place):
    take = takes.ranked[place]
    assert mark_picked(store, takes.key, str(take.id))
    return Pick(str(take.id), takes.sound_key, takes.key), takes.audio(take).digest()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A closed store with picks of two sounds and of wired audio, and each pick's audio."""
    with closing(Store(tmp_path_factory.mktemp("original"))) as store:
        searches = [run(store, prompt=f"toy {number}")[0] for number in range(4)]
        clips = [noise(0.5, seed=seed) for seed in range(2)]
        wired = history.save_ranked(
            store, rank_clips(clips, "rain", mixed(toy_judges()), False, store)
        )
        chosen = [(searches[0], 1), (searches[0], 2), (searches[2], 0), (wired, 1)]
        return store.folder, dict(picked(store, *each) for each in chosen)


def copy_of(folder, tmp_path):
    shutil.rmtree(tmp_path / "store", ignore_errors=True)
    return Path(shutil.copytree(folder, tmp_path / "store"))


def overwrite(file, start, content):
    with file.open("r+b") as opened:
        opened.seek(start)
        opened.write(content)


def check(folder, picks, clears_first):
    with closing(Store(folder)) as store:
        if clears_first:
            store.clear()
        assert {pick: audio_of(store, pick) for pick in picks} == picks
        assert len(store.keys(PICK)) == len(picks)
        store.clear()
        assert store.is_keeping, store.remark
        assert "delete" not in (store.remark or "").lower()
    with closing(Store(folder)) as store:
        assert {pick: audio_of(store, pick) for pick in picks} == picks
        listed = {take for search in history.past_searches(store) for take in search.picks}
        assert listed == {pick.take for pick in picks}


@pytest.mark.parametrize("filling", [bytes(PAGE), random.Random(0).randbytes(PAGE)], ids=["0", "?"])
def test_every_page_of_the_index_in_turn(original, filling, tmp_path):
    folder, picks = original
    pages = (folder / INDEX).stat().st_size // PAGE
    assert pages > 30
    for page in range(pages):
        overwrite((damaged := copy_of(folder, tmp_path)) / INDEX, page * PAGE, filling)
        check(damaged, picks, clears_first=(page + filling[0]) % 2)


def test_a_flipped_bit_wherever_the_index_names_a_pick_or_its_tables(original, tmp_path):
    folder, picks = original
    content, rng = (folder / INDEX).read_bytes(), random.Random(0)
    near = [at.start() + step for at in re.finditer(b"pick", content) for step in range(-24, 4)]
    schema = range(content.index(b"CREATE "), PAGE)
    for at in rng.sample(near, 40) + rng.sample(schema, 15):
        flipped = bytes([content[at] ^ 1 << rng.choice([0, 7])])
        overwrite((damaged := copy_of(folder, tmp_path)) / INDEX, at, flipped)
        with closing(Store(damaged)) as store:
            store.clear()
        shutil.rmtree(damaged / "tensors")
        with closing(Store(damaged)) as store:
            assert {pick: audio_of(store, pick) for pick in picks} == picks, at
            assert {pick.take for pick in picks} <= {key.item for key in store.keys(PICK)}, at


def flip_a_bit(file):
    middle = file.stat().st_size // 2
    overwrite(file, middle, bytes([file.read_bytes()[middle] ^ 1]))


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 0), flip_a_bit])
def test_every_file_in_turn_and_then_its_twin(original, damage, tmp_path):
    folder, picks = original
    with closing(Store(cleared := Path(shutil.copytree(folder, tmp_path / "cleared")))) as store:
        store.clear()
    files = [f.relative_to(cleared) for f in sorted(cleared.rglob("*.*")) if f.stat().st_size]
    assert {file.parts[0] for file in files} == {INDEX, "tensors", "picks"}
    for number, file in enumerate(files):
        damage((damaged := copy_of(cleared, tmp_path)) / file)
        check(damaged, picks, clears_first=number % 2)
        # It was mended, so the other copy can now be lost too.
        shutil.rmtree(damaged / ("tensors" if file.parts[0] == "picks" else "picks"))
        check(damaged, picks, clears_first=False)


def test_an_emptied_index_gets_a_remark_from_the_command_that_clears(
    original, tmp_path, monkeypatch, capsys
):
    os.truncate((folder := copy_of(original[0], tmp_path)) / INDEX, 0)
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(folder))
    assert main(["store", "clear"]) == 0
    assert "has been rebuilt. It has 4 picked takes" in capsys.readouterr().err
    check(folder, original[1], clears_first=False)


def test_one_bad_page_costs_few_other_takes_and_is_told_once(original, tmp_path):
    index = copy_of(original[0], tmp_path) / INDEX
    with closing(sqlite3.connect(index)) as sql:
        (page,) = sql.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = 'shelves'"
        ).fetchone()
    overwrite(index, (page - 1) * PAGE, bytes(PAGE))
    takes, calls, _ = run(store := Store(index.parent), prompt="toy 1")
    assert (calls, "rebuilt" in takes.remarks[0], store.set_aside) == (0, True, [])
    assert run(store, prompt="toy 3")[0].remarks == []


def test_a_pick_outlives_the_log_that_a_crash_left(tmp_path):
    store = Store(tmp_path / "live")
    picks = dict([picked(store, run(store, FOUR)[0], 1)])
    logs = shutil.ignore_patterns("*-wal", "*-shm")
    check(Path(shutil.copytree(store.folder, tmp_path / "crashed", ignore=logs)), picks, True)


def test_picks_are_heard_while_the_index_cannot_be_rebuilt(original, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "In use by another process")

    overwrite((folder := copy_of(original[0], tmp_path)) / INDEX, 0, bytes(PAGE))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", refuse)
        store = Store(folder)
        assert {pick: audio_of(store, pick) for pick in original[1]} == original[1]
        assert "In use by another process" in store.remark
    assert "rebuilt" in run(store, FOUR)[0].remarks[0]


def test_a_take_that_is_no_longer_picked_does_not_come_back(original, tmp_path):
    first, *others = original[1]
    with closing(Store(folder := copy_of(original[0], tmp_path))) as store:
        mark_picked(store, first.search, first.take, picked=False)
    (folder / INDEX).unlink()
    check(folder, {pick: original[1][pick] for pick in others}, clears_first=False)


def released_picks(store):
    for saved in json.loads((RELEASED / "picks.json").read_bytes()):
        choice = Pick(saved["take"], "", saved["search"]).recall(store)
        samples = choice.takes.audio(choice.take).samples
        assert samples.shape[1] == saved["frames"]
        assert float(samples.square().mean().sqrt()) == pytest.approx(saved["rms"], rel=1e-3)


def test_a_store_of_version_1_opens_whole_and_its_picks_are_then_safe(tmp_path):
    with closing(Store(folder := copy_of(RELEASED / "store", tmp_path))) as store:
        takes, calls, scorings = run(store, replace(FOUR, budget=2))
        assert (calls, scorings, takes.remarks) == (0, 0, [])
        store.clear()
        released_picks(store)
    shutil.rmtree(folder / "tensors")
    (folder / INDEX).unlink()
    released_picks(Store(folder))


def test_every_page_of_a_store_without_copies_leaves_all_its_audio(tmp_path):
    def contents(folder):
        return {file.read_bytes() for file in folder.rglob("*.safetensors")}

    pages, rebuilt = (RELEASED / "store" / INDEX).stat().st_size // PAGE, 0
    for page in range(pages):
        overwrite(
            (folder := copy_of(RELEASED / "store", tmp_path)) / INDEX, page * PAGE, bytes(PAGE)
        )
        with closing(Store(folder)) as store:
            store.clear()
            if store.set_aside:
                assert f"keep {store.set_aside[0]}" in store.remark
                assert contents(store.set_aside[0]) == contents(RELEASED)
                rebuilt += 1
            else:
                assert len(store.keys(PICK)) == 2
    assert rebuilt > pages / 2


HOLDER = """
import sys, time
from pathlib import Path
from score_audio.runtime.store import Store
with Store(Path(sys.argv[1])).running(sys.argv[2]):
    print(flush=True)
    time.sleep(300)
"""


def prompts_in(store):
    return {search.prompt for search in history.past_searches(store)}


def test_a_search_holds_its_takes_only_while_its_process_lives(tmp_path):
    store = Store(tmp_path, max_bytes=TAKE_BYTES)
    shelf = run(store, FOUR, prompt="held")[0].media.shelf
    command = [sys.executable, "-c", HOLDER, tmp_path, shelf]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            run(store, FOUR, prompt="second")
            assert (prompts_in(store), store.is_running(shelf)) == ({"held", "second"}, True)
        finally:
            holder.kill()
    wait_for(lambda: not store.is_running(shelf), 30)
    run(store, FOUR, prompt="third")
    assert (prompts_in(store), list(tmp_path.glob("running/*"))) == ({"third"}, [])


def test_the_oldest_work_goes_first_though_the_clock_is_set_back(tmp_path, monkeypatch):
    store, now = Store(tmp_path, max_bytes=10 * TAKE_BYTES), time.time
    for days, prompt in enumerate(["oldest", "newer", "newest"]):
        monkeypatch.setattr(time, "time", lambda days=days: now() - 86_400 * days)
        run(store, FOUR, prompt=prompt)
    assert prompts_in(store) == {"newer", "newest"}
