"""References, timing, thumbs and weights in a real host, and in its frontend."""

import json
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support import panels
from support.browser import Frontend, order, result_of, row
from support.files import save
from support.graphs import change, cost, node, search_graph, shown
from support.toys import tone

from score_audio.directions import EAR_WEIGHT, Thumbs
from score_audio.export.metadata import read_record
from score_audio.takes.ear import by_ear, ear_scores
from score_audio.takes.ranking import Ranking, rank

pytestmark = [pytest.mark.host, pytest.mark.browser]
AUDITION = "SCORE_AuditionTakes"


def directed(graph, reward):
    inputs = {"prompt_match": ["clap", 0], "quality": reward, "alpha": 0.5, "aggregation": "SCORE"}
    both = {"both": node("SCORE_CompositeReward", **inputs)}
    return change(graph | both, "mix", prompt_match=["both", 0])


def test_avoid_changes_no_ranking_until_its_judge_is_wired_in(comfy):
    graph = change(search_graph("sea waves", takes=2), "sound", avoid="a dog barking")
    assert [term["label"] for term in shown(comfy.run(graph))["terms"]] == ["clap", "pq"]
    scores = []
    for text in ("", "a dog barking", "rain"):
        judge = {"avoid": node("SCORE_AvoidReward", clap=["clap", 0], avoid=text)}
        calls, _, outputs = cost(comfy, lambda: comfy.run(directed(graph | judge, ["avoid", 0])))  # noqa: B023
        scores.append([take["scores"]["avoid"] for take in shown(outputs)["takes"]])
        assert calls == 0
    assert scores[0] == scores[1] != scores[2]


def test_bad_directions_say_what_to_do(comfy):
    save(comfy.base / "input/nothing.wav", tone(peak=0))
    graph = search_graph("sea waves") | {"file": node("SCORE_LoadRecordings", path="nothing.wav")}
    like, follow = "SCORE_LikeReward", "SCORE_FollowTiming"
    timing = {"hits": "0.5", "steer": "arrange", "sound": ["sound", 0]}
    for kind, inputs, message in [
        (like, {"clap": ["clap", 0], "references.audio0": ["file", 0]}, "nothing is silent"),
        (like, {"clap": ["clap", 0]}, "from 1 to 64 references"),
        ("SCORE_AvoidReward", {"clap": ["pq", 0], "avoid": "rain"}, "Wire Load CLAP Reward"),
        (follow, timing | {"guide": ["file", 0]}, "guide is silent"),
        (follow, timing | {"hits": "0.5, 3"}, "hit at 3 s is outside the take"),
        (follow, timing | {"hits": " "}, "Type the hits"),
    ]:
        wired = directed(graph | {"judge": node(kind, **inputs)}, ["judge", int(kind == follow)])
        assert message in comfy.error(wired)


@pytest.mark.parametrize(("host", "vue"), [("comfy", False), ("newest", True)])
def test_timing_weights_thumbs_and_more_like_this(host, vue, browser, request):
    server = request.getfixturevalue(host)
    frontend = Frontend(browser, server, vue=vue, size=(1280, 800))
    with closing(page := frontend.page):
        frontend.load("Follow my timing")
        frontend.set("SCORE_LoadEzAudio", model="mini")
        frontend.set("SCORE_LoadClapReward", checkpoint="mini")
        frontend.set("SCORE_DescribeSound", steps=8)
        frontend.set("SCORE_FollowTiming", hits="0.2, 0.9")
        frontend.set("SCORE_Sampler", takes=4)
        takes = result_of(frontend.run())["takes"]
        guide = row(page, 1).locator(".score-guide")
        expect(guide).to_have_attribute("d", "M6.4 -100v200M28.8 -100v200")

        page.get_by_label("The y axis").select_option("clap")
        expect(page.locator(".score-header")).to_contain_text("TIMINGCLAP")
        page.get_by_label("Weight of CLAP").fill("100")
        expect(page.locator(".score-weights")).to_have_text("CLAP100%TIMING0%PQ0%")
        by_clap = sorted(takes, key=lambda take: -take["scores"]["clap"])
        assert order(page) == [take["number"] for take in by_clap]

        winner, liked = by_clap[0], by_clap[-1]
        row(page, winner["number"]).locator(".score-down").click()
        expect(page.locator(".score-row").last).to_have_attribute(
            "data-take", str(winner["number"])
        )
        row(page, liked["number"]).locator(".score-wave").click()
        page.keyboard.press("u")
        expect(page.locator(".score-output")).to_have_text(f"Winner: {liked['number']}")
        expect(page.locator(".score-weights")).to_contain_text(f"EAR{EAR_WEIGHT:.0%}")

        frontend.on_node("SCORE_ExportTakes", "node.mode = 0")
        frontend.set("SCORE_ExportTakes", folder="by ear")
        grown = result_of(frontend.run(row(page, liked["number"]).locator(".score-more").click))
        assert [take["parent"] for take in grown["takes"][4:]] == [liked["number"]] * 4
        expect(page.locator(".score-row", has_text=f"more of {liked['number']}")).to_have_count(4)
        expect(page.locator(".score-notices")).to_be_hidden()
        assert not (server.base / "output/by ear").exists()
        frontend.screenshot(f"directed-{host}")

        listed, saved = order(page), frontend.saved()
        assert cost(server, frontend.run)[:2] == (0, 0)
        (file,) = (server.base / "output/by ear").iterdir()
        assert read_record(file)["number"] == listed[0]
        frontend.reload()
        frontend.open(saved, "again")
        expect(page.locator(".score-weights")).to_contain_text("EAR")
        assert (order(page), page.get_by_label("The y axis").input_value()) == (listed, "clap")
        page.get_by_role("button", name="Clear thumbs").click()
        expect(page.locator(".score-weights")).not_to_contain_text("EAR")
        (said,) = json.loads(frontend.get(AUDITION, "ear"))["sounds"].values()
        assert (said["liked"], said["more"]) == ([], [liked["id"]])
        frontend.set(AUDITION, ear="")
        page.get_by_role("button", name="Keep them").click()
        assert liked["id"] in frontend.get(AUDITION, "ear")
        assert frontend.errors == []


@pytest.mark.parametrize("by_rank", [False, True], ids=["score", "rank"])
def test_the_panel_adds_thumbs_as_python_does(by_rank, browser, comfy):
    verdicts, reward = (
        panels.made_up_verdicts(40),
        panels.chain(["clap", "pq"], {"a": 0.3}, by_rank),
    )
    takes = Ranking(rank(verdicts, reward, sift=True), reward.mix, "made up", True, None)
    liked = next(take.id for take in takes.ranked if take.weak_match)
    thumbs = Thumbs((liked,), (takes.best.id,))
    merge = """async ([scores, thumbs]) => {
      const {withEar} = await import("/extensions/SCORE/ear.js");
      desk.result = withEar(desk.result, scores, thumbs);
      return [0, 0.4, 1].map((ear) => orderAt({ear}));
    }"""
    with closing(browser.new_page()) as page:
        panels.mount(page, comfy, verdicts, reward)
        orders = page.evaluate(merge, [ear_scores(takes, thumbs), vars(thumbs)])
    for weight, listed in zip((0, 0.4, 1), orders, strict=True):
        heard = by_ear(takes, Thumbs(thumbs.liked, thumbs.disliked, weight))
        assert listed == [take.number for take in heard.ranked]
    assert orders[0] != orders[1] != orders[2]
