"""The audition panel, driven as a user would in the real frontend."""

import json
import re
import shutil
from contextlib import ExitStack, closing

import pytest
import soundfile
import torch
from playwright.sync_api import expect
from support import panels
from support.browser import Frontend, order, result_of, row
from support.comfy import wait_for
from support.graphs import cost
from support.recordings import esc10
from support.toys import noise

from score_audio.audio.reading import read_audio
from score_audio.export.metadata import read_record
from score_audio.takes.ranking import rank

FILES = "SCORE_LoadRecordings"
pytestmark = [pytest.mark.host, pytest.mark.browser]
expect.set_options(timeout=30_000)

MIX, AUDITION, SOUND = "SCORE_CompositeReward", "SCORE_AuditionTakes", "SCORE_DescribeSound"


@pytest.fixture
def open_quick_start(browser, comfy, request):
    with ExitStack() as pages:

        def open_it(server=comfy, takes=4, **options):
            frontend = Frontend(browser, server, **options)
            pages.enter_context(closing(frontend.page))
            pages.callback(frontend.screenshot, f"{request.node.name} at its end")
            frontend.load("Quick start")
            frontend.set("SCORE_Sampler", takes=takes)
            return frontend

        yield open_it


def drag_alpha(frontend, vue, to_right):
    """With the mouse, from the slider's middle to beyond one end."""
    page = frontend.page
    if vue:
        box = page.locator("[data-node-id] [role=slider]").bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    else:
        middle = "[node.pos[0] + node.size[0] / 2, node.pos[1] + node.widgets[0].last_y + 10]"
        x, y = frontend.on_node(MIX, f"return app.canvasPosToClientPos({middle})")
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + (330 if to_right else -330), y, steps=4)


@pytest.mark.parametrize("vue", [False, True], ids=["classic", "vue"])
@pytest.mark.parametrize("host", ["comfy", "newest"])
def test_tune_by_ear_pick_and_export(host, vue, open_quick_start, request):
    server = request.getfixturevalue(host)
    frontend = open_quick_start(
        server, takes=12, vue=vue, theme="light" if vue == (host == "comfy") else "dark"
    )
    page = frontend.page
    takes = (result := result_of(frontend.run()))["takes"]
    usable = [take for take in takes if not take["rejection"]]
    expect(page.locator(".score-point")).to_have_count(len(usable))
    by_prompt, by_quality = (
        [t["number"] for t in sorted(usable, key=lambda t: -t["scores"][axis])]
        for axis in ("clap", "pq")
    )
    assert by_prompt[0] != by_quality[0]

    requests = []
    page.on("request", lambda sent: requests.append(sent.url))
    for to_right, wanted in [(True, by_prompt), (False, by_quality)]:
        drag_alpha(frontend, vue, to_right)
        expect(page.locator(".score-output")).to_have_text(f"Winner: {wanted[0]}")  # still held
        expect(page.locator(".score-legend b")).to_have_text(f"α {int(to_right)}.00")
        assert order(page)[: len(usable)] == wanted
        page.mouse.up()
    assert not [url for url in requests if "/prompt" in url or "/audio" in url]
    page.locator(".score-track").click()
    assert frontend.get(MIX, "alpha") == pytest.approx(0.5, abs=0.011)
    expect(page.locator(".score-legend b")).to_contain_text("α 0.")

    first, second, third = order(page)[:3]
    row(page, first).locator(".score-wave").click()
    page.wait_for_function(
        "parseFloat(document.querySelector('.score-row.score-playing')"
        "?.style.getPropertyValue('--played')) > 0"
    )
    page.keyboard.press("ArrowDown")
    expect(page.locator(".score-row.score-playing")).to_have_attribute("data-take", str(second))
    page.keyboard.press("Space")
    expect(page.locator(".score-playing")).to_have_count(0)
    row(page, third).locator(".score-pick").click()
    expect(page.locator(".score-output")).to_have_text(f"Picked: {third}")
    frontend.screenshot(f"panel-{host}-{'vue' if vue else 'classic'}")

    saved = set((server.base / "output").rglob("*.wav"))
    assert cost(server, frontend.run)[:2] == (0, 0)
    assert set((server.base / "output").rglob("*.wav")) == saved  # nothing until asked
    frontend.on_node("SCORE_ExportTakes", "node.mode = 0")
    frontend.set("SCORE_ExportTakes", folder=f"renderer {vue}")
    assert cost(server, frontend.run)[:2] == (0, 0)
    (file,) = set((server.base / "output").rglob("*.wav")) - saved
    assert (soundfile.info(file).subtype, read_record(file)["take"]) == (
        "PCM_24",
        takes[third - 1]["id"],
    )
    heard = server.preview(result, takes[third - 1]).resampled(48_000)
    assert torch.cosine_similarity(read_audio(file).samples, heard.samples) > 0.9999
    assert frontend.errors == []


def test_a_pick_is_saved_and_survives_tabs_and_another_prompt(open_quick_start):
    frontend = open_quick_start()
    page, markup = frontend.page, "<img src=x onerror='window.ran=1'> rain"
    frontend.set(SOUND, prompt=markup)
    frontend.run()
    expect(page.locator(".score-title")).to_have_text(markup)
    page.locator(".score-point[data-take='2']").dispatch_event("click")
    page.keyboard.press("Enter")
    expect(page.locator(".score-output")).to_have_text("Picked: 2")
    saved = page.evaluate("JSON.stringify(app.rootGraph.serialize())")
    (audition,) = [node for node in json.loads(saved)["nodes"] if node["type"] == AUDITION]
    assert json.loads(audition["widgets_values"][1])["take"] == "0:1"

    frontend.load("Everyday sound effect")  # the same node ids, in another tab
    expect(page.locator(".score-empty")).to_be_visible()
    page.locator(".workflow-tab", has_text="Quick start").click()
    expect(page.locator(".score-output")).to_have_text("Picked: 2")

    frontend.set(SOUND, prompt="rain falling")
    prompt_id = frontend.queue()
    page.locator(".workflow-tab", has_text="Everyday").click()  # and it finishes out of sight
    frontend.comfy.finish(prompt_id)
    page.wait_for_timeout(1000)
    expect(page.locator(".score-empty")).to_be_visible()
    page.locator(".workflow-tab", has_text="Quick start").click()
    expect(page.locator(".score-title")).to_have_text("rain falling")
    expect(page.locator(".score-notices")).to_contain_text(f"Your pick, take 2 of “{markup}”")
    assert page.evaluate("window.ran") is None


def test_evosearch_shows_lineage_and_holds_a_pick_until_asked_to_search(open_quick_start):
    frontend = open_quick_start()
    page = frontend.page
    frontend.set("SCORE_Sampler", method="EvoSearch")
    child = result_of(frontend.run())["takes"][-1]
    expect(row(page, child["number"])).to_contain_text(f"round 2, from {child['parent']}")
    expect(page.locator(".score-rise")).to_contain_text("→")
    expect(page.locator(".score-notices")).to_be_hidden()
    row(page, child["number"]).locator(".score-pick").click()
    frontend.set(MIX, alpha=0.02)
    expect(page.locator(".score-notices")).to_contain_text("A new search may find better")
    calls, _, history = cost(frontend.comfy, frontend.run)
    assert (calls, result_of(history)["recalled"]) == (0, True)
    frontend.screenshot("panel-evosearch")
    searched = result_of(frontend.run(page.get_by_role("button", name="Search again").click))
    assert not searched["recalled"]
    expect(page.locator(".score-notices")).not_to_contain_text("another α")
    assert (
        searched["picked"][1] == json.loads(frontend.get(AUDITION, "pick"))["take"] == child["id"]
    )


@pytest.mark.edit
def test_a_loop_plays_round_and_round_until_it_is_stopped(browser, comfy, tmp_path):
    soundfile.write(tmp_path / "hum.w64", noise(1, 44_100).samples.T, 44_100)
    frontend = Frontend(browser, comfy)
    with closing(page := frontend.page):
        frontend.load("Seamless loop")
        frontend.set("SCORE_LoadEzAudio", model="mini")
        frontend.set("SCORE_LoadClapReward", checkpoint="mini")
        frontend.set(SOUND, steps=8)
        with page.expect_file_chooser() as chooser:
            page.mouse.click(5, 500)  # a file dialog needs a gesture
            frontend.on_node(FILES, "node.widgets[1].callback()", None)
        chooser.value.set_files(tmp_path / "hum.w64")
        wait_for(lambda: frontend.get(FILES, "path") == "hum.w64", 30)
        frontend.set("SCORE_EditSound", **{"mode.join": 0.4})
        frontend.set("SCORE_Sampler", takes=5, method="Refine")
        child = result_of(frontend.run())["takes"][-1]
        expect(row(page, child["number"])).to_contain_text(f"from {child['parent']}")
        page.evaluate("""() => {
          const {start} = AudioBufferSourceNode.prototype;
          AudioBufferSourceNode.prototype.start = function (...when) {
            window.started = this;
            this.onended = () => (window.ended = true);
            start.apply(this, when);
          };
        }""")
        row(page, 1).locator(".score-wave").click()
        page.wait_for_function("window.started?.context.currentTime > 3")
        played = "[started.loop, started.buffer.length, started.buffer.sampleRate, !!window.ended]"
        assert page.evaluate(played) == [True, 44_100, 44_100, False]
        expect(page.locator(".score-row.score-playing")).to_have_attribute("data-take", "1")
        frontend.screenshot("panel-loop")
        page.keyboard.press("Space")
        page.wait_for_function("window.ended")
        expect(page.locator(".score-playing")).to_have_count(0)
        assert frontend.errors == []


def test_a_slow_upload_shows_its_progress_and_outlasts_the_hosts_minute(browser, newest, tmp_path):
    (file := tmp_path / "slow.wav").write_bytes(bytes(600_000))
    frontend = Frontend(browser, newest, vue=True)
    with closing(page := frontend.page):
        page.clock.install()
        frontend.reload()
        frontend.load("Rank your audio")
        network, line = page.context.new_cdp_session(page), {"offline": False, "latency": 0}
        network.send("Network.enable")
        line |= {"downloadThroughput": -1}
        network.send("Network.emulateNetworkConditions", line | {"uploadThroughput": 20_000})
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="upload a file").click()
        chooser.value.set_files(file)
        expect(page.locator(".score-status")).to_have_text(re.compile(r"Uploading, [1-9]\d?%"))
        frontend.screenshot("uploading")
        page.clock.fast_forward("05:00")
        network.send("Network.emulateNetworkConditions", line | {"uploadThroughput": -1})
        wait_for(lambda: frontend.get(FILES, "path") == "slow.wav", 60)
        expect(page.locator(".score-status")).to_have_count(0)
    assert (newest.base / "input/slow.wav").stat().st_size == 600_000


def test_a_library_is_sifted_and_a_misread_prompt_is_remarked_on(
    browser, comfy, shared_data, tmp_path
):
    (dog, _), _, (rain, _), (more_rain, _) = esc10(shared_data, slice(2))[:4]
    (folder := tmp_path / "my sounds").mkdir()
    for file, name in ((dog, "<i>dog"), (rain, "rain 1"), (more_rain, "rain 2")):
        shutil.copy(file, folder / f"{name}.ogg")
    frontend = Frontend(browser, comfy, vue=True)
    with closing(page := frontend.page):
        frontend.load("Rank your audio")
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="upload a folder").click()
        chooser.value.set_files(folder)
        wait_for(lambda: frontend.get(FILES, "path") == "my sounds/", 30)
        frontend.set("SCORE_RankAudio", prompt="Rain, but no baby crying")
        frontend.run()
        expect(page.locator(".score-notices")).to_contain_text('CLAP cannot read "no"')
        expect(page.locator("[data-node-id]", has_text="Rank Audio").last).to_contain_text("avoid")
        frontend.set("SCORE_RankAudio", prompt="rain falling")
        frontend.run()
        expect(page.locator(".score-notices")).to_be_hidden()
        expect(page.locator(".score-row.score-weak")).to_have_attribute("data-take", "1")
        expect(row(page, 1)).to_contain_text("<i>dog")
        for alpha, place in [(0, 0), (0.01, 2)]:  # the dog is by far the best recording
            frontend.set(MIX, alpha=alpha)
            expect(page.locator(".score-legend b")).to_have_text(f"α {alpha:.2f}")
            assert order(page).index(1) == place
        frontend.screenshot("panel-library")
        assert frontend.errors == []


def test_two_panels_and_alpha_by_wire(open_quick_start):
    frontend = open_quick_start()
    page = frontend.page
    add = "const added = app.rootGraph.add(LiteGraph.createNode(argument[0]));"
    add += "added.pos = argument[1];"
    frontend.on_node(
        "SCORE_Sampler",
        add + "node.connect(2, added, 0); added.setSize([380, 300])",
        [AUDITION, [400, 690]],
    )
    frontend.on_node(
        MIX,
        add + "added.connect(0, node, node.findInputSlot('alpha'))",
        ["PrimitiveFloat", [850, 900]],
    )
    frontend.run()
    large, small = page.locator(".score-panel").all()
    frontend.set("PrimitiveFloat", value=0.9)
    expect(page.locator(".score-legend b")).to_have_text(["α 0.90"] * 2)
    row(large, 1).locator(".score-pick").click()
    row(large, 1).locator(".score-play").click()
    row(small, order(small)[0]).locator(".score-play").click()
    expect(small.locator(".score-row.score-playing")).to_have_count(1)
    assert large.locator(".score-playing").count() == small.locator(".score-picked").count() == 0
    frontend.screenshot("panel-two")

    # A number that only the server can work out.
    frontend.on_node(
        "PrimitiveFloat",
        add + "added.widgets[0].value = 0.25; added.connect(0, node, 0)",
        ["PrimitiveFloat", [500, 1000]],
    )
    frontend.run()
    expect(page.locator(".score-legend b")).to_have_text(["α 0.25, set by its wire"] * 2)


@pytest.mark.parametrize("by_rank", [False, True], ids=["score", "rank"])
@pytest.mark.parametrize("axes", [["clap"], ["clap", "pq"], ["clap", "pq", "ce"]], ids=len)
def test_the_panels_order_equals_pythons_for_every_alpha(axes, by_rank, browser, comfy):
    verdicts = panels.made_up_verdicts(40)
    with closing(browser.new_page()) as page:
        reward = panels.chain(axes, {"a": 0.5, "b": 0.5}, by_rank)
        panels.mount(page, comfy, verdicts, reward, size=(760, 1500))
        settings = [{"a": step / 100, "b": (step * 37 % 101) / 100} for step in range(101)]
        orders = page.evaluate("(settings) => settings.map(orderAt)", settings)
        for alphas, shown in zip(settings, orders, strict=True):
            ranked = rank(verdicts, panels.chain(axes, alphas, by_rank), sift=True)
            assert shown == [take.number for take in ranked]
        weak = [take.number for take in ranked if take.weak_match]
        assert len(weak) > 3
        assert page.locator(".score-row", has_text="weak match").count() == len(weak)
        assert all("weak match" in row(page, number).text_content() for number in weak)
        expect(row(page, 6)).to_contain_text("hum")
        if by_rank and len(axes) > 1:
            places = page.locator(".score-row:not(.score-weak) .score-reward").all_text_contents()
            assert 1 <= float(places[0]) < float(places[-1])
        assert page.locator(".score-strip").count() == (len(axes) > 1)
        assert page.locator(".score-weights input").count() == 3 * (len(axes) == 3)
        expect(row(page, 3)).to_contain_text("rejected: silent")
        if len(axes) == 2:
            marked = "(all) => all.map((element) => +element.dataset.take)"
            contenders = page.locator(".score-point.score-contender").evaluate_all(marked)
            stretches = page.locator(".score-stretches > div").evaluate_all(marked)
            assert set(contenders) == set(stretches) == {shown[0] for shown in orders}


def test_a_long_list_scrolls_to_any_take(browser, comfy):
    with closing(browser.new_page()) as page:
        reward = panels.chain(["clap", "pq"], {"a": 0.5})
        panels.mount(page, comfy, panels.made_up_verdicts(256), reward)
        ranked = page.evaluate("orderAt({})")
        expect(row(page, ranked[12])).to_be_in_viewport()
        page.locator(f".score-point[data-take='{ranked[200]}']").dispatch_event("click")
        expect(row(page, ranked[200])).to_be_in_viewport(ratio=0.9)
        page.locator(".score-list").hover()
        page.mouse.wheel(0, 10_000)
        expect(row(page, ranked[-1])).to_be_in_viewport(ratio=0.9)
