"""Loudness targets, sets, names, tags and revisions, measured on the files."""

import logging
from xml.etree import ElementTree

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ffmpeg
from support.toys import RUNTIME, FormulaJudge, gaussian, noise, tone

import score_audio
from score_audio.api.results import Takes
from score_audio.audio.clip import Clip, Spliced
from score_audio.audio.reading import read_audio, read_origin
from score_audio.cli import main
from score_audio.diffusion.noise import keyed_noise
from score_audio.errors import ScoreError
from score_audio.export.aswg import with_fields
from score_audio.export.mastering import master
from score_audio.export.metadata import read_record
from score_audio.export.names import free_names
from score_audio.export.revisions import revised
from score_audio.rewards.composite import single
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Delivery, Plan


def spiky(crest, seconds=2, channels=1):
    samples = 0.01 * keyed_noise((channels, round(48_000 * seconds)), str(crest))
    for start in range(6000, samples.shape[1] - 200, 24_000):
        samples[:, start : start + 200] *= crest
    return Clip(samples, 48_000)


def takes_of(*clips):
    """A search whose takes are these clips."""
    sound, waiting = gaussian(), list(clips)
    sound.source.sample_rate = 48_000
    sound.source.decode = lambda clean: [waiting.pop(0).samples for _ in clean]
    judge = FormulaJudge("x", lambda x: -x.abs().max())
    return Takes(search(Renderer(sound, RUNTIME), single(judge), Plan("best-of-n", len(clips))))


def aswg(path):
    ixml = ElementTree.fromstring(dict(read_origin(path).chunks)[b"iXML"])
    return {field.tag: field.text for field in ixml.find("ASWG")}


@pytest.mark.parametrize("channels", [1, 2])
def test_a_missed_target_is_told_and_the_limiter_meets_it(channels, tmp_path, caplog):
    take = takes_of(spiky(12, channels=channels)).best
    missed = take.export(tmp_path, lufs=-14)
    (warning,) = caplog.get_records("call")
    assert warning.levelno == logging.WARNING and "not -14: its peaks" in warning.message
    met = take.export(tmp_path, lufs=-14, limit=True)
    assert len(caplog.records) == 1
    for path in (missed, met):
        reached, (lufs, peak) = read_record(path)["reached"], ffmpeg.meter(path)
        assert (reached["lufs"], reached["peak"]) == pytest.approx((lufs, peak), abs=0.25)
        assert score_audio.levels(path) == pytest.approx(reached, abs=0.02)
        assert peak <= -0.9
    assert ffmpeg.meter(missed)[0] < -16
    assert ffmpeg.meter(met)[0] == pytest.approx(-14, abs=0.2)


def test_the_limiter_touches_only_the_peaks_and_keeps_their_time():
    clip = spiky(30)
    ratio = master(Spliced(clip), Delivery(lufs=-20, limit=True)).audio.clip.samples / clip.samples
    between, on_peak = ratio[0, 20_000:28_000].nanmedian(), ratio[0, 30_000:30_200]
    assert ratio[0, 20_000:28_000].nan_to_num(between).std() < 1e-3 * between
    assert 0 < on_peak.min() < 0.7 * between


@pytest.mark.parametrize("seconds", [0.41, 0.49, 0.58, 0.77])
def test_a_short_decaying_sound_reads_as_on_a_meter(seconds, tmp_path):
    level = torch.logspace(0, -2, round(48_000 * seconds))
    file = takes_of(Clip(0.2 * level * keyed_noise((1, len(level)), ""), 48_000)).best.export(
        tmp_path, lufs=-30
    )
    assert ffmpeg.meter(file)[0] == pytest.approx(-30, abs=0.2)


def test_a_revision_changes_only_the_level_settings_that_are_given(tmp_path):
    before = {"lufs": -14, "peak": -3, "momentary": True, "limit": True}
    origin = read_origin(takes_of(noise()).best.export(tmp_path, **before))
    assert revised(Delivery(lufs=-16), origin) == Delivery(**before | {"lufs": -16})
    assert revised(Delivery(peak=-2), origin) == Delivery(**before | {"peak": -2})


def test_a_peak_target_and_a_momentary_one(tmp_path):
    take = takes_of(noise(3)).best
    assert ffmpeg.meter(take.export(tmp_path, peak=-6))[1] == pytest.approx(-6, abs=0.15)
    assert ffmpeg.meter(take.export(tmp_path, peak=-9, lufs=-5))[1] == pytest.approx(-9, abs=0.15)
    loudest = take.export(tmp_path, lufs=-20, momentary=True)
    assert ffmpeg.momentary(loudest) == pytest.approx(-20, abs=0.2)
    assert ffmpeg.meter(loudest)[0] < -21
    tick = takes_of(tone(1000, 0.1)).best.export(tmp_path, lufs=-26)
    assert ffmpeg.momentary(tick) == pytest.approx(-26, abs=0.2)


@pytest.mark.parametrize("target", [{}, {"lufs": -14}, {"peak": -3}, {"lufs": -18, "limit": True}])
def test_variations_are_levelled_as_a_set(target, tmp_path, caplog):
    files = takes_of(spiky(1), spiky(8), spiky(20)).export(tmp_path, 4, **target)
    levels, peaks = zip(*map(ffmpeg.meter, files), strict=True)
    assert (len(files), "Only 3 of 4 variations" in caplog.text) == (3, True)
    assert max(levels) - min(levels) <= 0.2
    assert ("level with its set" in caplog.text) == (target == {"lufs": -14})
    if target:
        assert max(peaks) == pytest.approx(target.get("peak", -1), abs=0.25)
    if "limit" in target:
        assert levels[0] == pytest.approx(-18, abs=0.2)


def test_a_ucs_name_and_its_tags(tmp_path):
    labels = {"name": "Door_slam <big>", "category": "DOORWood", "creator": "ME", "source_id": "L1"}
    take = takes_of(noise()).best
    first, second = (take.export(tmp_path, pattern="UCS", **labels) for _ in range(2))
    assert first.name == "DOORWood_Door-slam -big 01_ME_L1.wav" == second.name.replace("02", "01")
    assert list(aswg(first).items()) == [  # in the schema's order
        ("contentType", "sfx"),
        ("isGenerated", "true"),
        ("catId", "DOORWood"),
        ("fxName", "Door slam <big>"),
        ("creatorId", "ME"),
        ("sourceId", "L1"),
        ("loudness", f"{ffmpeg.meter(first)[0]:.1f}"),
        ("isLoop", "false"),
    ]
    assert ffmpeg.probe(take.export(tmp_path, "flac16", **labels))[1]["catid"] == "DOORWood"
    with pytest.raises(ScoreError, match="needs a creator and a source id"):
        take.export(tmp_path, pattern="ucs", category="DOORWood")
    for pattern in ("../{name}", "{name.__class__}", "{number}{number}", "{nmae}"):
        with pytest.raises(ScoreError, match="is no file name"):
            take.export(tmp_path, pattern=pattern)


def test_a_librarys_own_aswg_fields_are_kept():
    own = b"<A/><ASWG><library>Mine</library><isLoop>false</isLoop><catId/></ASWG>"
    found = with_fields(own, {"isLoop": "true", "catId": "RAIN"})
    assert (
        found == b"<A/><ASWG><catId>RAIN</catId><library>Mine</library><isLoop>true</isLoop></ASWG>"
    )


@pytest.mark.parametrize("pattern", ["", "ucs", "{number}-{name}", "{name}"])
@pytest.mark.parametrize("coming", [1, 120])
def test_names_sort_in_the_order_written(pattern, coming, tmp_path):
    delivery, names = Delivery("wav24", pattern=pattern, category="A", creator="B"), []
    for _ in range(120):
        free = free_names(tmp_path, delivery, "rain", 1, coming)
        names.append(next(name for name in free if not (tmp_path / name).exists()))
        (tmp_path / names[-1]).touch()
    assert names == sorted(set(names))
    assert pattern or names[0] == ("rain_01.wav" if coming == 1 else "rain_001.wav")


@given(st.text(max_size=100))
def test_any_name_gives_one_visible_file_in_the_folder(tmp_path_factory, name):
    folder = tmp_path_factory.getbasetemp()
    delivery = Delivery("wav24", name=name, pattern="{name}")
    file = next(free_names(folder, delivery, "rain", 1))
    assert (folder / file).parent == folder and file[0] not in ".-" and len(file.encode()) < 255


@pytest.mark.download
def test_an_edit_of_our_own_file_needs_nothing_retyped(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    small = ["--takes", "2", "--steps", "2", "--out", "out"]
    first = "generate rain --model mini --seconds 1 --keep 1 --lufs -31 --rate 22050 --name Wet"
    assert main([*first.split(), "--category", "RAIN", "--format", "wav16", *small]) == 0
    assert main(["edit", "out/Wet_01.wav", "--extend", "0.5", "--variations", "2", *small]) == 0
    assert (
        main(["edit", "out/Wet_02.wav", "--vary", "--lufs", "-35", "sea", "--keep", "1", *small])
        == 0
    )
    files = sorted(tmp_path.glob("out/*.wav"))
    assert [file.name for file in files] == [f"Wet_0{n}.wav" for n in (1, 2, 3, 4)]
    assert [read_record(file)["prompt"] for file in files] == ["rain", "rain", "rain", "sea"]
    assert [ffmpeg.meter(f)[0] for f in files] == pytest.approx([-31, -31, -31, -35], abs=0.2)
    for file in files[1:]:
        clip = read_audio(file)
        assert (clip.seconds, clip.sample_rate, clip.origin.encoding) == (1.5, 22_050, "wav16")
        assert (read_record(file)["recipe"]["model"], aswg(file)["catId"]) == ("mini", "RAIN")
    assert read_audio(files[3]).samples[0, [0, -1]].abs().max() < 1e-4
    again = read_audio(score_audio.replay(files[1], "again", source=files[0]))
    assert torch.equal(again.samples, read_audio(files[1]).samples)

    more = score_audio.edit(files[0], None, score_audio.Vary(), takes=1, steps=2)
    assert (more.prompt, more.best.export("out").name) == ("rain", "Wet_05.wav")
    ffmpeg.convert(files[0], "foreign.wav", "-map_metadata", "-1")
    assert main(["edit", "foreign.wav", "--vary", *small]) == 1
    assert "The prompt is empty" in capsys.readouterr().err


@pytest.mark.download
def test_generate_writes_a_handful_of_unrelated_takes(tmp_path):
    small = "generate rain --model mini --seconds 0.5 --steps 6 --takes 10 --out"
    assert main([*small.split(), str(tmp_path)]) == 0
    names = [read_record(file)["take"] for file in tmp_path.glob("*.wav")]
    assert len(names) == len({name.split("/")[0] for name in names}) == 4
