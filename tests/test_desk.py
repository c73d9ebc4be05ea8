"""An afternoon at the panel, in the real frontend: no take is lost, and none is mislabelled."""

import json
from contextlib import closing, contextmanager

import pytest
import torch
from playwright.sync_api import expect
from support.browser import Frontend, order, result_of, row
from support.comfy import start_comfy, wait_for
from support.files import field_recording
from support.graphs import cost
from support.toys import tone

from score_audio.audio.clip import Clip
from score_audio.audio.reading import read_audio, read_origin
from score_audio.diffusion.noise import keyed_noise
from score_audio.export.metadata import read_record

pytestmark = [pytest.mark.host, pytest.mark.browser]
expect.set_options(timeout=30_000)

SOUND, SAMPLER, AUDITION, EXPORT = (
    f"SCORE_{name}" for name in ("DescribeSound", "Sampler", "AuditionTakes", "ExportTakes")
)
STALE = "not from the graph as it is now"
# Two long tests share the four pairs of a frontend and a renderer.
in_two_pairs = pytest.mark.parametrize(("host", "vue"), [("comfy", False), ("newest", True)])
in_the_other_two = pytest.mark.parametrize(("host", "vue"), [("comfy", True), ("newest", False)])


@contextmanager
def desk(browser, server, prompt, template="Quick start", **options):
    frontend = Frontend(browser, server, size=(1280, 800), **options)
    with closing(frontend.page):
        frontend.load(template)
        frontend.set("SCORE_LoadEzAudio", model="mini")
        frontend.set("SCORE_LoadClapReward", checkpoint="mini")
        frontend.set(SOUND, prompt=prompt, steps=4)
        frontend.set(SAMPLER, takes=4)
        frontend.set(EXPORT, folder=prompt)
        try:
            yield frontend, frontend.page
        finally:
            frontend.screenshot(f"desk, {prompt}")
            server.ask("/score-probe/gate", "open")
        assert frontend.errors == []


def press(page, name):
    page.locator(".score-panel").get_by_role("button", name=name, exact=True).click()


def leave(page):
    page.mouse.move(600, 20)


def saved_takes(server, folder):
    records = map(read_record, sorted((server.base / "output" / folder).glob("[!.]*")))
    return [(record["prompt"], record["number"]) for record in records]


@in_two_pairs
def test_listen_while_it_searches_then_cancel_pick_and_go_on(host, vue, browser, request):
    server, prompt = request.getfixturevalue(host), f"rain falling {vue}"
    with desk(browser, server, prompt, vue=vue) as (frontend, page):
        frontend.set(SOUND, seconds=3)
        frontend.set(SAMPLER, takes=8, batch_size=2)
        server.ask("/score-probe/gate", "close")
        job = frontend.queue()
        expect(page.locator(".score-progress")).to_contain_text("2 judged, 75% to go")
        before = order(page)
        row(page, before[1]).locator(".score-wave").click()
        expect(playing := page.locator(".score-row.score-playing")).to_have_count(1)
        page.evaluate("window.pauses = 0; void (HTMLMediaElement.prototype.pause = () => pauses++)")
        for judged in (4, 6):
            server.ask("/score-probe/gate", "one")
            expect(page.locator(".score-point")).to_have_count(judged)
        assert (order(page)[:2], page.evaluate("pauses")) == (before, 0)
        assert playing.count() == 0 or playing.get_attribute("data-take") == str(before[1])
        leave(page)
        rewards = [float(text) for text in page.locator(".score-reward").all_text_contents()]
        assert rewards == sorted(rewards, reverse=True)

        server.ask("/interrupt", {})
        server.ask("/score-probe/gate", "open")
        server.finish(job)
        expect(page.locator(".score-notices")).to_contain_text("was stopped")
        expect(page.locator(".score-status", has_text="Scoring")).to_have_count(0)
        expect(page.locator(".score-status", has_text="Making")).to_have_count(0)
        row(page, 5).locator(".score-pick").click()
        frontend.on_node(EXPORT, "node.mode = 0")
        assert cost(server, frontend.run)[:2] == (0, 0)
        assert saved_takes(server, prompt) == [(prompt, 5)]
        expect(page.locator(".score-status", has_text="Saved output/rain")).to_have_count(1)
        calls, _, _ = cost(server, lambda: frontend.run(lambda: press(page, "Go on")))
        expect(page.locator(".score-point")).to_have_count(8)
        expect(page.locator(".score-status", has_text="Already saved")).to_have_count(1)
        assert (calls, saved_takes(server, prompt)) == (2 * 7, [(prompt, 5)])

        frontend.set(SOUND, prompt="<b>下雨的声音很大</b>")
        server.finish(frontend.queue())
        expect(page.locator(".score-status.score-failed")).to_contain_text('nothing of "<b>下雨')
        page.evaluate("app.extensionManager.workflow.activeWorkflow.changeTracker.undo()")
        page.wait_for_timeout(1000)  # for the nodes to be made anew
        expect(page.locator(".score-output")).to_have_text("Picked: 5")
        row(page, 2).locator(".score-pick").dispatch_event("click")  # under the host's error note
        expect(page.locator(".score-output")).to_have_text("Picked: 2")
        assert json.loads(frontend.get(AUDITION, "pick"))["take"] == "0:1"


@in_the_other_two
def test_picks_and_stars_outlive_prompts_reloads_and_save_as(host, vue, browser, request):
    server, dog, sea = request.getfixturevalue(host), f"a dog {vue}", f"the sea {vue}"
    with desk(browser, server, dog, vue=vue) as (frontend, page):
        title, notices = page.locator(".score-title"), page.locator(".score-notices")
        first_job = frontend.run()["prompt"][3]["extra_pnginfo"]["workflow"]
        frontend.set(SOUND, prompt=sea)
        expect(notices).to_contain_text(STALE)
        server.ask("/score-probe/gate", "close")
        job = frontend.queue(lambda: (row(page, 1).hover(), page.evaluate("app.queuePrompt(0, 1)")))
        expect(notices).to_contain_text(f"new takes of “{sea}”")
        row(page, 3).locator(".score-pick").click()  # of the old list, while the next prompt runs
        row(page, 1).locator(".score-star").click()
        page.locator(".score-save").hover()
        page.wait_for_timeout(200)  # frames in which the waiting search could take its place
        press(page, "Save 2 starred")
        expect(page.locator(".score-told")).to_contain_text(f"Saved output/{dog}/a-dog")
        assert sorted(saved_takes(server, dog)) == [(dog, 1), (dog, 3)]
        server.ask("/score-probe/gate", "open")
        server.finish(job)
        leave(page)
        expect(title).to_have_text(sea)
        expect(notices).to_have_text(f"Your pick, take 3 of “{dog}”, is what a run gives.Show it")
        row(page, 3).locator(".score-wave").click()
        press(page, "Save take 3")
        wait_for(lambda: (sea, 3) in saved_takes(server, dog), 30)

        workflow, before = frontend.saved(), server.probe()
        frontend.reload()
        frontend.open(workflow | {"id": "00000000-0000-4000-8000-000000000001"}, "saved as")
        expect(title).to_have_text(sea)
        press(page, "History")
        page.get_by_placeholder("Find a prompt").press_sequentially(dog)
        expect(past := page.locator(".score-past")).to_contain_text(["★ 1, 3"])
        past.click()
        expect(page.locator(".score-output")).to_have_text("Picked: 3")
        expect(page.locator(".score-star[aria-pressed=true]")).to_have_count(2)
        expect(notices).to_contain_text(STALE)
        row(page, 2).locator(".score-wave").click()
        page.wait_for_function(
            "parseFloat(document.querySelector('.score-row.score-playing')"
            "?.style.getPropertyValue('--played')) > 0"
        )
        frontend.on_node(AUDITION, "node.mode = 4")
        expect(notices).to_contain_text("does not use your pick")
        expect(page.locator(".score-output")).to_have_text("Not in use")

        frontend.open(first_job, "from the job history")
        expect(title).to_have_text(dog)
        expect(notices).to_be_hidden()
        assert server.probe()["denoiser"] == before["denoiser"]


def test_after_a_restart_the_open_page_still_plays_and_saves_a_randomized_pick(browser, tmp_path):
    with start_comfy(tmp_path) as comfy:
        frontend = Frontend(browser, comfy)
        frontend.load("Quick start")
        frontend.set("SCORE_LoadClapReward", checkpoint="mini")
        frontend.set(SOUND, steps=2)
        frontend.set(SAMPLER, takes=4)
        seed = "node.widgets.find((widget) => widget.name === 'seed')"
        frontend.on_node(SAMPLER, f"{seed}.linkedWidgets[0].value = 'randomize'")
        assert frontend.get(EXPORT, "embed_workflow") is False
        frontend.set(EXPORT, format="FLAC 24-bit", embed_workflow=True)
        result = result_of(frontend.run())
        row(page := frontend.page, 4).locator(".score-pick").click()
        expect(page.locator(".score-notices")).to_contain_text(STALE)
        heard = comfy.preview(result, result["takes"][3])
    with closing(page):
        press(page, "Save take 4")
        expect(page.locator(".score-told")).to_have_text("ComfyUI cannot be reached.")
        with start_comfy(tmp_path, port=comfy.port):
            with page.expect_download() as download:
                press(page, "Download")
            download.value.save_as(file := tmp_path / download.value.suggested_filename)
            workflow = frontend.saved()
            frontend.reload()
            frontend.open(workflow, "again")
            expect(page.locator(".score-output")).to_have_text("Picked: 4")
            expect(page.locator(".score-point")).to_have_count(4)
            frontend.on_node(EXPORT, "node.mode = 0")
            frontend.run()
            assert saved_takes(comfy, "audio/SCORE") == [("a rooster crowing", 4)]

            dragged = (
                row(page, 2)
                .locator(".score-wave")
                .evaluate("""(wave) => {
              const dataTransfer = new DataTransfer();
              wave.dispatchEvent(new DragEvent("dragstart", {bubbles: true, dataTransfer}));
              return dataTransfer.getData("DownloadURL").split(":");
            }""")
            )
            assert dragged[:2] == ["audio/flac", "a-rooster-crowing-take-2.flac"]
            assert page.request.get(":".join(dragged[2:])).body().startswith(b"fLaC")

            frontend.set(SOUND, prompt="something else")
            page.locator("#comfy-file-input").set_input_files(file)  # as File, Open does
            wait_for(lambda: frontend.get(SOUND, "prompt") == "a rooster crowing", 30)
            assert frontend.get(SAMPLER, "seed") == 0
    assert file.name == "a-rooster-crowing_take-4.flac"
    for each in (file, *tmp_path.glob("output/**/*.flac")):
        assert json.loads(read_origin(each).tags["workflow"])["nodes"]
        likeness = torch.cosine_similarity(
            read_audio(each).samples, heard.resampled(48_000).samples
        )
        assert likeness > 0.9999


@pytest.mark.parametrize("host", ["comfy", "newest"])
def test_a_sampler_in_a_subgraph_is_followed_over_a_reload_in_mid_search(host, browser, request):
    server = request.getfixturevalue(host)
    with desk(browser, server, "a clock in a box") as (frontend, page):
        frontend.set(SAMPLER, batch_size=2)
        frontend.on_node(SAMPLER, "app.rootGraph.convertToSubgraph(new Set([node]))")
        server.ask("/score-probe/gate", "close")
        job, workflow = frontend.queue(), frontend.saved()
        expect(page.locator(".score-point")).to_have_count(2)
        frontend.reload()
        frontend.open(workflow, "again")
        expect(notices := page.locator(".score-notices")).to_have_text(
            "Searching: 2 judged, 50% to go."
        )
        server.ask("/score-probe/gate", "open")
        server.finish(job)
        expect(page.locator(".score-point")).to_have_count(4)
        expect(notices).to_be_hidden()
        frontend.set(SOUND, prompt="rain")
        expect(notices).to_contain_text(STALE)


def test_the_labelled_variations_are_those_that_are_exported(browser, comfy):
    with desk(browser, comfy, "a fire in four ways") as (frontend, page):
        frontend.set(SAMPLER, takes=10)
        frontend.set(AUDITION, variations=4)
        frontend.run()
        row(page, picked := order(page)[7]).locator(".score-pick").click()
        frontend.set("SCORE_CompositeReward", alpha=0.9)
        expect(page.locator(".score-legend b")).to_have_text("α 0.90")
        expect(row(page, picked)).to_contain_text("variation 1")
        rows = (page.locator(".score-row", has_text=f"variation {n}") for n in range(1, 5))
        labelled = [int(each.get_attribute("data-take")) for each in rows]
        frontend.set(EXPORT, which="variations")
        frontend.on_node(EXPORT, "node.mode = 0")
        frontend.run()
        assert [number for _, number in saved_takes(comfy, "a fire in four ways")] == labelled


LISTEN = """() => {
  const {start} = AudioBufferSourceNode.prototype;
  window.voices = [];
  AudioBufferSourceNode.prototype.start = function (when, offset) {
    const peak = this.buffer.getChannelData(0).reduce((most, x) => Math.max(most, x), 0);
    voices.push({when, offset, peak, loop: this.loop, seconds: this.buffer.duration});
    start.call(this, when, offset);
  };
}"""


@pytest.mark.edit
def test_an_edit_is_marked_and_compared_with_its_original_and_a_long_loop_plays_round(
    browser, comfy
):
    flawed = Clip(0.01 * keyed_noise((1, 40 * 48_000), ""), 48_000)
    flawed.samples[:, 20 * 48_000 :][:, :4800] += tone(seconds=0.1, peak=0.9).samples
    field_recording(comfy.base / "input/bang.wav", flawed)
    with desk(browser, comfy, "steady rain", "Repair a recording") as (frontend, page):
        page.evaluate("app.queuePrompt(0, 1)")
        expect(page.locator(".score-status.score-failed")).to_contain_text("No file is chosen")
        frontend.set("SCORE_LoadRecordings", path="bang.wav")
        frontend.set(SOUND, seconds=8, steps=1)
        frontend.set(SAMPLER, takes=1)
        frontend.set("SCORE_EditSound", **{"mode.start": 19, "mode.end": 21})
        frontend.run()
        page.keyboard.press("Escape")
        expect(page.locator(".score-status.score-failed")).to_have_count(0)
        expect(page.locator(".score-region")).to_have_attribute("style", "left: 37.5%; width: 25%")
        page.evaluate(LISTEN)
        row(page, 1).locator(".score-wave").click()
        page.wait_for_function("voices.length === 1")
        page.keyboard.press("o")
        page.wait_for_function("voices.length === 2")
        frontend.screenshot("desk, the original")
        edit, original = page.evaluate("voices")
        assert original["offset"] == pytest.approx(original["when"] - edit["when"], abs=0.02)
        assert (edit["peak"] < 0.4, 0.8 < original["peak"] < 0.9) == (True, True)
        press(page, "Save take 1")
        expect(page.locator(".score-told")).to_have_text("Saved output/steady rain/bang_01.wav.")
        assert read_audio(comfy.base / "output/steady rain/bang_01.wav").peak < 0.1

        frontend.set("SCORE_EditSound", mode="loop")
        page.keyboard.press("Space")
        leave(page)
        frontend.run()
        expect(page.locator(".score-notices")).not_to_contain_text(STALE)
        row(page, 1).locator(".score-wave").click()
        page.wait_for_function("voices.at(-1).loop")
        loop = page.evaluate("voices.at(-1)")
        assert (loop["seconds"], loop["offset"]) == (40, pytest.approx(38, abs=0.02))
