"""Quick start as it is shipped, opened from Templates and run by mouse."""

import os
import sys
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support.browser import Frontend
from support.comfy import start_comfy
from support.needs import missing

from score_audio.audio.reading import read_audio
from score_audio.export.metadata import read_record

pytestmark = [pytest.mark.host, pytest.mark.browser]


@pytest.fixture(params=["here", pytest.param("wine", marks=pytest.mark.wine)])
def server(request, tmp_path):
    if request.param == "here":
        yield request.getfixturevalue("comfy"), sys.platform
        return
    if not (python := os.environ.get("SCORE_WINE_PYTHON")):
        missing("a Python under Wine, in $SCORE_WINE_PYTHON")
    with start_comfy(tmp_path, python=python) as comfy:
        yield comfy, "win32"


def test_quick_start_exports_a_wav(server, browser):
    comfy, system = server
    assert comfy.ask("/system_stats")["system"]["os"] == system
    frontend = Frontend(browser, comfy)
    with closing(page := frontend.page):
        page.get_by_role("button", name="Templates").first.click()
        page.get_by_role("dialog").get_by_text("SCORE", exact=True).first.click()
        page.get_by_role("dialog").get_by_text("Quick start", exact=True).first.click()
        expect(page.locator(".score-panel")).to_be_visible(timeout=30_000)
        frontend.run(page.get_by_role("button", name="Run", exact=True).first.click)
        page.locator(".score-save").click()
        expect(told := page.locator(".score-told")).to_contain_text("Saved output/", timeout=30_000)
        frontend.screenshot(f"first run on {system}")
        file = comfy.base / told.inner_text().split()[1].removesuffix(".")
    record, clip = read_record(file), read_audio(file)
    assert (file.suffix, clip.sample_rate, record["recipe"]["model"]) == (".wav", 48_000, "mini-2")
    judges = [reward["checkpoint"] for reward in record["rewards"]]
    assert judges == ["laion/clap-htsat-fused", "facebook/audiobox-aesthetics"]
    assert record["scores"]["clap"] > 0.2
