"""The command line, on the mini models and real Audiobox weights."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from safetensors.torch import load_file, save_file
from support import twins
from support.files import save
from support.recordings import esc10
from support.toys import noise, tone

import score_audio
from score_audio import mini
from score_audio.audio.loudness import loudness
from score_audio.audio.reading import read_audio
from score_audio.cli import main
from score_audio.export.metadata import read_record

pytestmark = pytest.mark.download


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        try:
            returned = main(shlex.split(command))
        except SystemExit as exit_:
            returned = exit_.code
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return run


def test_generate_writes_ranked_takes_that_rank_and_replay_agree_with(cli, tmp_path, monkeypatch):
    # The judges hear a take before its edges are faded, and its file after.
    monkeypatch.setattr("score_audio.diffusion.source.EDGE_SECONDS", (0, 0))
    printed = cli("generate 'a dog barking' --model mini-2 --takes 3 --rate 24000 --out out")
    listing = json.loads((tmp_path / "out/takes.json").read_text())
    takes = listing["takes"]
    assert listing["nfe"] == 3 * 45
    assert listing["rewards"][0]["checkpoint"] == "laion/clap-htsat-fused"
    assert [take["flaws"] for take in takes] == [[]] * 3
    z = {}
    for axis, known in {"clap": 0.07, "pq": 0.6}.items():
        scores = np.array([take["scores"][axis] for take in takes])
        z[axis] = (scores - scores.mean()) / np.sqrt((3 * scores.var() + 4 * known**2) / 7)
    rewards = [take["reward"] for take in takes]
    assert (
        rewards == sorted(rewards, reverse=True) == pytest.approx(list((z["clap"] + z["pq"]) / 2))
    )
    for take in takes:
        info, clip = (
            soundfile.info(tmp_path / "out" / take["file"]),
            read_audio(tmp_path / "out" / take["file"]),
        )
        assert (info.format, info.subtype, info.duration) == ("WAV", "PCM_24", 2)
        assert clip.peak < 0.9
        assert loudness(clip) < -22.9
        (line,) = [line.split() for line in printed.out.splitlines() if take["file"] in line]
        record = read_record(tmp_path / "out" / take["file"])
        assert int(line[0]) == take["number"] == record["number"] == int(take["take"][2:]) + 1
    assert "a mini model, not EzAudio" in printed.err

    ranked = json.loads(cli("rank out --prompt 'a dog barking' --json").out)["takes"]
    again = {take["file"][len("out/") :]: take["scores"] for take in ranked}
    for take in takes:
        assert again[take["file"]] == pytest.approx(take["scores"], abs=0.05)

    original = read_audio(tmp_path / "out" / takes[0]["file"])
    for tolerance in (0, 2e-3):  # from the store, then rendered again
        replayed = cli(f"replay out/{takes[0]['file']} --out again").out.strip()
        assert (read_audio(tmp_path / replayed).samples - original.samples).abs().max() <= tolerance
        cli("store clear")


def test_a_second_run_in_one_folder_loses_nothing(cli, tmp_path):
    command = "generate rain --model mini --method naive --steps 2 --seconds 0.5 --out out --seed"
    cli(f"{command} 1")
    before = {file.read_bytes() for file in (tmp_path / "out").iterdir()}
    assert "takes-1.json" in cli(f"{command} 2").err
    assert before < {file.read_bytes() for file in (tmp_path / "out").iterdir()}
    assert (
        json.loads((tmp_path / "out/takes.json").read_text())["takes"][0]["file"] == "rain_02.wav"
    )


def test_ctrl_c_writes_the_takes_so_far_and_the_same_command_goes_on(cli, tmp_path, monkeypatch):
    command = "generate rain --model mini --method best-of-n --takes 6 --steps 2 --seconds 0.5"
    command += " --batch-size 1 --out"

    def interrupt(_, stage, done, total):
        if (stage, done) == ("Making takes", 7):  # in the fourth take
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("score_audio.cli.terminal._TerminalRuntime.progress", interrupt)
        assert "goes on from here" in cli(f"{command} part", 130).err
    assert "(stopped)" in cli("store list").out
    assert "24 denoiser calls, 12 of them new" in cli(f"{command} whole").err
    part, whole = (json.loads((tmp_path / n / "takes.json").read_text()) for n in ("part", "whole"))
    assert (part["finished"], whole["finished"]) == (False, True)
    files = {take["take"]: tmp_path / "whole" / take["file"] for take in whole["takes"]}
    assert sorted(take["take"] for take in part["takes"]) == ["0:0", "0:1", "0:2"]
    for take in part["takes"]:
        written = read_audio(tmp_path / "part" / take["file"])
        assert written.samples.equal(read_audio(files[take["take"]]).samples)


def test_the_store_is_shown_listed_and_cleared(cli, tmp_path, monkeypatch):
    assert "takes    0" in cli("store").out
    small = {"model": "mini", "takes": 2, "steps": 1, "seconds": 0.5}
    (picked := score_audio.generate("[red]rain", **small, seed=7)[1]).pick()
    score_audio.generate("sea waves", **small)
    assert "searches 2\ntakes    4\npicks    1" in cli("store").out
    latest, earlier = (line.split()[2:] for line in cli("store LIST").out.splitlines()[2:])
    assert latest == ["mini", "Refine", "2", "0", "2", "sea", "waves"]
    assert earlier[-2:] == [str(picked.number), "[red]rain"]
    assert "Picked takes stay" in cli("store clear").err
    assert "searches 1\ntakes    1\npicks    1" in cli("store").out
    cli("store clear --picks")
    assert "searches 0\ntakes    0\npicks    0" in cli("store").out
    (tmp_path / "file").touch()
    monkeypatch.setenv("SCORE_AUDIO_STORE", "file")
    assert "cannot be written" in cli("store", 1).err


def test_evosearch_runs_on_a_released_layout_within_its_budget(cli, checkpoint, tmp_path):
    model = shlex.quote(str(checkpoint("tiny")))
    short = "--takes 4 --steps 4 --seconds 0.5 --batch-size 2 --as-generated"
    cli(f"generate rain --model {model} --clap mini --method evosearch {short} --out out")
    listing = json.loads((tmp_path / "out/takes.json").read_text())
    assert 3 * 8 < listing["nfe"] <= 4 * 8
    assert {take["round"] for take in listing["takes"]} == {0, 1, 2}


def test_generate_refines_by_default(cli, tmp_path):
    cli("generate rain --model mini --takes 5 --steps 8 --seconds 0.5 --keep 2 --out out")
    listing = json.loads((tmp_path / "out/takes.json").read_text())
    assert (listing["search"]["method"], len(listing["takes"]) > 5) == ("refine", True)
    assert listing["nfe"] <= 5 * 16
    assert len(list(tmp_path.glob("out/*.wav"))) == 2


@pytest.mark.edit
@pytest.mark.parametrize(
    ("mode", "seconds"),
    [
        ("--replace 0.4 0.6", 1),
        ("--extend 0.5", 1.5),
        ("--loop 0.4", 1),
        ("--vary 0", 1),
    ],
)
def test_edit_writes_files_that_replay(cli, tmp_path, mode, seconds):
    save(tmp_path / "in.wav", noise(1, 44_100, channels=2))
    cli(f"edit in.wav rain {mode} --model mini --takes 2 --steps 3 --out out")
    source, edit = (read_audio(tmp_path / name) for name in ("in.wav", "out/in_01.wav"))
    assert (edit.seconds, edit.sample_rate, len(edit.samples)) == (seconds, 44_100, 2)
    assert edit.origin.encoding == "wav16"
    if "vary" not in mode:
        assert edit.samples[:, 9000:16_000].equal(source.samples[:, 9000:16_000])
    assert (b"smpl" in (tmp_path / "out/in_01.wav").read_bytes()[:8000]) == ("loop" in mode)
    cli("store clear")
    again = cli("replay out/in_01.wav --source in.wav --out again").out.strip()
    assert (read_audio(tmp_path / again).samples - edit.samples).abs().max() < 5e-3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--replace 0 1 --format flac24", "at most 8 channels"),
        ("--loop 0.3 --format flac24", "loop points"),
        ("--replace 0 1 --channels 3,11", 'no channel "11"'),
        ("--replace 1 2", "outside the source audio"),
        ("--extend 25", "several edits of at most 9.5 s"),
    ],
)
def test_an_edit_is_refused_before_any_model_is_looked_for(cli, tmp_path, flags, message):
    save(tmp_path / "in.wav", noise(channels=10))
    assert message in cli(f"edit in.wav rain {flags} --model lost.pt --out out", 1).err


def test_rank_reads_every_format_and_names_what_it_skips(tmp_path):
    names = ["a.WAV", "b.Aiff", "c.flac", "d.ogg", "deeper/é [red].MP3"]
    for seed, name in enumerate(names):
        save(tmp_path / name, noise(0.5, 44_100, seed, channels=1 + seed % 2))
    save(tmp_path / "silent.wav", tone(peak=0))
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "broken.wav").write_text("hello")
    command = [
        sys.executable,
        "-m",
        "score_audio",
        "rank",
        ".",
        "a.WAV",
        "--prompt",
        "rain",
        "--clap",
        "mini",
        "--alpha",
        "1",
        "--json",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    *usable, silent = json.loads(done.stdout)["takes"]
    assert sorted(take["file"].replace("\\", "/") for take in usable) == names
    assert usable == sorted(usable, key=lambda take: -take["scores"]["clap"])
    assert (silent["file"], silent["rejected"], silent["reward"]) == ("silent.wav", "silent", None)
    assert "Skipped: notes.txt" in done.stderr
    assert "Skipped: broken.wav" in done.stderr


def test_rank_marks_flaws_and_weak_matches_and_remarks_on_the_prompt(cli, tmp_path, shared_data):
    (dog, _), (rain, _) = esc10(shared_data, slice(1))[:2]
    save(tmp_path / "in/dog.wav", read_audio(dog))
    save(tmp_path / "in/rain.wav", read_audio(rain))
    save(tmp_path / "in/hum.wav", twins.DAMAGE["50 Hz buzz"](read_audio(rain).scaled(0.5)))
    printed = cli("rank in --prompt '(rain:1.8), but no music'")
    names = [line.split("in" + os.sep)[1].strip() for line in printed.out.splitlines()[2:]]
    assert names == ["rain.wav", "hum.wav (hum)", "dog.wav (weak match)"]
    assert ("avoid" in printed.err, "Weights" in printed.err) == (True, True)


def test_an_evaluation_resumes_with_the_statistics_that_it_began_with(cli, tmp_path):
    (tmp_path / "prompts.txt").write_text("rain\nsea waves\n")
    command = "evaluate prompts.txt --model mini --takes 4 --seeds 1 --steps 2 --seconds 0.5"
    command += " --matched --out run"
    cli(command)
    run, first, second = (
        tmp_path / "run" / name for name in ("run.json", "records/00000.json", "records/00001.json")
    )
    earlier = {"clap": [0.65, 0.1], "pq": [5.73, 0.8]}
    run.write_text(json.dumps(json.loads(run.read_text()) | {"statistics": earlier}))
    first.write_text(first.read_text().replace('"judging": 2, ', ""))
    second.unlink()
    assert "1 of the prompts were judged by an earlier release" in cli(command).out
    winner = json.loads(second.read_text())["seeds"][0]["winners"]["Best-of-N, SCORE @4"]
    rewards = read_record(tmp_path / "run" / winner["file"])["rewards"]
    assert all(list(r["statistics"].values()) == earlier[r["label"]] for r in rewards)


def test_file_names_stay_text_in_the_table(cli, tmp_path):
    save(tmp_path / "[red]rain.wav", noise(0.5))
    assert (
        "[red]rain.wav" in cli("rank [red]*.wav --prompt rain --clap mini").out
    )  # as cmd passes it


def test_calibrated_statistics_are_used_and_belong_to_their_checkpoint_and_loudness(cli, tmp_path):
    for seed in range(2):
        save(tmp_path / f"audio/{seed}.wav", noise(0.5, seed=seed))
    (tmp_path / "list.csv").write_text("File;Caption\n0.wav;rain\n1.wav;rain\nlost.wav;wind\n")
    assert (
        "1 of 3 clips are missing"
        in cli("calibrate list.csv --audio audio --clap mini --out s.json").err
    )
    assert (tmp_path / "s-distributions.png").read_bytes().startswith(b"\x89PNG")
    assert "--as-generated" in cli("evaluate list.csv --model mini --stats s.json --out o", 1).err
    measured = json.loads((tmp_path / "s.json").read_text())["rewards"]
    rank = "rank audio/0.wav --prompt rain --stats s.json --json --alpha 0"
    (take,) = json.loads(cli(f"{rank} --clap mini").out)["takes"]
    assert take["reward"] == pytest.approx(
        (take["scores"]["pq"] - measured["pq"]["mean"]) / measured["pq"]["std"]
    )
    assert abs(take["reward"]) == pytest.approx(1, abs=1e-3)  # one of two is a deviation away

    assert (
        '"matched", but takes are judged with "as generated"'
        in cli(f"{rank} --clap mini --as-generated", 1).err
    )
    shutil.copytree(mini.CLAP, tmp_path / "tuned")
    weights = load_file(mini.CLAP / "model.safetensors")
    weights["audio_projection.linear2.bias"] = weights["audio_projection.linear2.bias"] + 0.1
    save_file(weights, tmp_path / "tuned/model.safetensors", {"format": "pt"})
    message = cli(f"{rank} --clap tuned", 1).err
    assert "measured with mini" in message
    assert "uses tuned" in message


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("generate rain --out o --alpha 1.5", "from 0 to 1"),
        ("generate rain --out o --alpha nan", "from 0 to 1"),
        ("generate rain --out o --alpha half", "invalid float"),
        ("generate ' ' --out o", "empty"),
        (f"generate '{'rain ' * 120}' --out o --model mini", "Shorten"),
        ("generate 狗在叫 --out o", "only English"),
        ("generate rain --avoid 音乐 --out o", "only English"),
        ("rank . --prompt дождь", "only English"),
        ("generate rain --out o --seconds 20", "0.5 to 10 s"),
        ("generate rain --out o --takes 1000000", "from 1 to 1024"),
        ("generate rain --out o --takes 3 --method evosearch", "Best-of-N"),
        ("generate rain --out o --batch-size 0", "batch size"),
        ("generate rain --out o --model lost.pt", "no model file"),
        ("generate rain --out o --model text.txt", "cannot be read as an EzAudio"),
        ("generate rain --out o --model mini --stats text.txt", "not a statistics file"),
        ("generate rain --out o --device toaster", "cannot be used"),
        ("generate rain --out text.txt", "Could not write"),
        ("generate rain --out o --keep 0", "--keep"),
        ("edit lost.wav rain --out o --vary", "lost.wav cannot be read"),
        ("edit lost.wav rain --out o --vary 2", "from 0 to 1"),
        ("edit lost.wav rain --out o --loop --level -20", "with --replace alone"),
        ("edit lost.wav rain --out o --vary half", "invalid float"),
        ("rank lost.wav --prompt rain", "lost.wav cannot be read"),
        ("rank text.txt --prompt rain", "cannot be read as audio"),
        ("calibrate lost.csv --audio . --out s.json", "lost.csv cannot be read"),
        ("calibrate text.txt --audio . --out s.json", "name no files"),
        ("evaluate text.txt --out o --metrics fd,kl", "not kl"),
        ("evaluate text.txt --out o --metrics is", "at least 10 prompts"),
        ("evaluate text.txt --out o --sweep 2 8", "from 4 to 1024 takes"),
        ("replay text.txt", "cannot be read as audio"),
    ],
    ids=lambda value: value[:45],
)
def test_bad_input_gets_one_line(cli, tmp_path, command, message):
    (tmp_path / "text.txt").write_text("hello")
    printed = cli(command, 2 if "half" in command else 1)
    assert printed.out == ""
    (line,) = printed.err.splitlines()
    assert message in line
