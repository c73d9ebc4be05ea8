"""What Windows does differently. These hold on every system, and CI runs them under Wine too."""

import errno
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from pathvalidate import is_valid_filename
from support.comfy import ROOT
from support.files import save
from support.stores import FOUR, TAKE_BYTES, run
from support.toys import mixed, noise, toy_judges

import score_audio
from score_audio.audio.reading import read_audio
from score_audio.errors import ScoreError
from score_audio.export.writer import export
from score_audio.runtime.database import INDEX
from score_audio.runtime.entries import AUDIO, PICK
from score_audio.runtime.files import require_writable, write_keeping_old, write_replacing
from score_audio.runtime.store import Store
from score_audio.settings import Delivery
from score_audio.takes.imported import rank_files
from score_audio.takes.picks import Pick, mark_picked

pytestmark = pytest.mark.windows
LOCKS_OPEN_FILES = sys.platform == "win32"
HOME = "Zoë Müller 音"
SMALL = ["--model=mini", "--takes=2", "--steps=2", "--seconds=0.5"]


def command(*arguments, cwd, **variables):
    """In a process whose streams are not UTF-8, as those of a Windows pipe are not."""
    environment = os.environ | {"PYTHONIOENCODING": "cp437", "PYTHONUTF8": "0"} | variables
    return subprocess.Popen(
        [sys.executable, "-m", "score_audio", *arguments],
        cwd=cwd,
        env={name: value for name, value in environment.items() if value},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="cp437",
    )


def printed_by(process, status=0):
    printed, _ = process.communicate()
    assert (process.returncode, "Traceback" in printed) == (status, False), printed
    return printed


@pytest.mark.parametrize("name", ["", "generate", "edit", "rank", "cues", "evaluate", "store"])
def test_help_fits_a_console_that_is_not_utf_8(name, tmp_path):
    asked = command(*name.split(), "--help", cwd=tmp_path, PYTHONIOENCODING="ascii")
    assert "usage:" in printed_by(asked)


@pytest.mark.download
def test_the_commands_work_in_a_home_with_accents(tmp_path):
    (home := tmp_path / HOME).mkdir()
    place = {"cwd": home, "SCORE_AUDIO_STORE": str(home / "store")}
    printed_by(command("generate", "a dog barking 犬", *SMALL, "--out", "prêt", **place))
    best = json.loads((home / "prêt/takes.json").read_bytes())["takes"][0]["file"]
    assert read_audio(home / "prêt" / best).seconds == 0.5
    assert "a dog barking \\u72ac" in printed_by(command("store", "list", **place))
    assert "cannot be read" in printed_by(command("replay", "犬.wav", **place), status=1)


@pytest.mark.download
def test_processes_that_are_started_by_hand_share_a_sheet_and_a_store(tmp_path):
    (tmp_path / "level.csv").write_text("name,prompt\nRain,rain falling\nSea,sea waves\n")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    arguments = ["cues", "level.csv", *SMALL, "--out", "out"]
    both = [command(*arguments, cwd=tmp_path, WORLD_SIZE="2", RANK=r, **meeting) for r in "01"]
    first, second = map(printed_by, both)
    assert ("Rain_01.wav" in first, "Sea_01.wav" in second, "2 cues made" in first) == (True,) * 3
    assert "take store" not in first + second


RACER = """
import sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from support.stores import TAKE_BYTES, run
from score_audio.runtime.store import Store
from score_audio.takes.picks import mark_picked
print(flush=True)
sys.stdin.read()
store = Store(Path(sys.argv[2]), max_bytes=30 * TAKE_BYTES)
for number in range(5):
    takes = run(store, prompt=f"toy {number}")[0]
    is_kept = mark_picked(store, takes.key, str(takes.best.id))
    print(takes.key, takes.best.id, takes.audio(takes.best).digest(), is_kept, *takes.remarks)
"""


def test_two_processes_search_pick_and_make_room_in_one_store(tmp_path):
    racer = [sys.executable, "-c", RACER, ROOT / "tests", tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(racer, **pipes) as one, subprocess.Popen(racer, **pipes) as other:
        for step in (lambda each: each.stdout.readline(), lambda each: each.stdin.close()):
            step(one), step(other)
        lines, others = one.stdout.readlines(), other.stdout.readlines()
    assert (len(lines), lines) == (5, others)
    store = Store(tmp_path)
    for search, take, audio, *rest in map(str.split, lines):
        choice = Pick(take, "", search).recall(store)
        assert (choice.takes.audio(choice.take).digest(), rest) == (audio, ["True"])


@pytest.mark.parametrize("write", [write_keeping_old, write_replacing])
def test_a_file_that_is_held_open_is_replaced_or_named(write, tmp_path):
    (report := tmp_path / "report.csv").write_bytes(b"old")
    with report.open("rb"):
        assert write_keeping_old(report, b"old") is None
        if LOCKS_OPEN_FILES:
            with pytest.raises(ScoreError, match=r"replace .*report\.csv: .*Close it"):
                write(report, b"new")
            assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
    write(report, b"new")
    assert report.read_bytes() == b"new"


def test_a_take_is_exported_beside_one_that_is_playing(tmp_path):
    takes = run(Store(), FOUR)[0]
    (first,) = export(takes, [takes.best], tmp_path, Delivery())
    with first.open("rb"):
        (second,) = export(takes, [takes.best], tmp_path, Delivery())
    assert read_audio(first).samples.equal(read_audio(second).samples)
    first.unlink()  # so reading has let go of it


def test_the_store_goes_on_while_another_program_holds_its_files(tmp_path):
    store = Store(tmp_path, max_bytes=TAKE_BYTES)
    takes = run(store, FOUR)[0]
    mark_picked(store, takes.key, str(takes.best.id))
    with ExitStack() as held:
        for file in tmp_path.rglob("*.safetensors"):
            held.enter_context(file.open("rb"))
        assert run(store, FOUR, prompt="another toy")[0].remarks == []
        store.clear()
        assert len(store.keys(AUDIO)) == 1
    store.clear(picks_too=True)
    assert [*tmp_path.rglob("*.safetensors"), *tmp_path.rglob("*.entry")] == []


def test_a_damaged_index_that_another_program_holds_costs_no_pick(tmp_path):
    with closing(Store(tmp_path)) as store:
        takes = run(store, FOUR)[0]
        mark_picked(store, takes.key, name := str(takes.best.id))
    with (tmp_path / INDEX).open("r+b", buffering=0) as index:
        index.write(bytes(4096))
        store = Store(tmp_path)
        assert Pick(name, "", takes.key).recall(store).take.checksum == takes.best.checksum
    store.begin()
    assert (store.is_keeping, len(store.keys(PICK)), store.set_aside) == (True, 1, [])


@pytest.mark.parametrize("name", ["con", "NUL", "Aux", "com1", "lpt9.loop", "a:b?", "dot."])
@pytest.mark.parametrize("pattern", ["", "{name}", "{name}.{number}"])
def test_no_name_is_one_that_windows_keeps_for_itself(name, pattern, tmp_path):
    takes = run(Store(), FOUR, prompt=name)[0]
    for delivery in (Delivery(pattern=pattern), Delivery(name=name, pattern=pattern)):
        (file,) = export(takes, [takes.best], tmp_path, delivery)
        assert is_valid_filename(file.name, platform="windows"), file.name
        assert (file in tmp_path.iterdir(), read_audio(file).seconds) == (True, 1.25)


@pytest.mark.skipif(sys.platform != "win32", reason="other systems have no such names")
@pytest.mark.parametrize("name", ["CON", "NUL", "a?"])
def test_a_folder_that_windows_cannot_have_is_refused(name, tmp_path):
    with pytest.raises(ScoreError, match="choose another folder"):
        require_writable(tmp_path / name)


def test_a_path_past_260_characters_works_or_is_called_too_long(tmp_path):
    deep = tmp_path.joinpath(*["a long folder " * 6 + HOME] * 3)
    try:
        require_writable(deep)
    except ScoreError as error:  # Windows, with long paths turned off
        assert "too long" in str(error)
        return
    store, file = Store(deep / "store"), save(tmp_path / "own.wav", noise()).rename(deep / "a.wav")
    ranked = rank_files([file], "rain", mixed(toy_judges()), True, store, print)
    (written,) = export(ranked, ranked.usable, deep / "out", Delivery())
    assert (len(str(written)) > 300, run(store, FOUR)[0].remarks) == (True, [])
    assert score_audio.levels(written) == score_audio.levels(file)


def test_a_path_that_the_system_refuses_is_called_too_long(tmp_path, monkeypatch):
    def refuse(path, *_, **__):
        code = errno.ENOENT if sys.platform == "win32" else errno.ENAMETOOLONG
        raise OSError(code, os.strerror(code), str(path))

    monkeypatch.setattr(Path, "mkdir", refuse)
    with pytest.raises(ScoreError, match=r"a path of \d{3} characters is too long.*shorter"):
        require_writable(tmp_path / ("a" * 240))
