"""The real frontend in Chromium."""

import json
import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from .comfy import ROOT

WORKFLOWS = ROOT / "workflows"


@contextmanager
def start_browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)  # else Playwright's own
    # Nothing but loopback resolves, so the frontend cannot call home.
    flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        yield browser
        browser.close()


class Frontend:
    def __init__(self, browser, comfy, vue=False, theme="dark", size=(1920, 1080)):
        self.comfy = comfy
        settings = {
            "Comfy.TutorialCompleted": True,
            "Comfy.VueNodes.Enabled": vue,
            "Comfy.ColorPalette": theme,
            "Comfy.Minimap.Visible": False,
            "Comfy.Workflow.Persist": False,
        }
        comfy.ask("/settings", settings)
        self.page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        self.page.set_default_timeout(60_000)
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(f"{error}\n{error.stack}"))
        self.reload()

    def reload(self):
        self.page.goto(self.comfy.url)
        self.page.wait_for_function("window.app?.extensionManager?.workflow?.activeWorkflow")
        self.page.wait_for_function("!document.querySelector('.p-blockui-mask')")

    def load(self, name):
        workflow = json.loads((WORKFLOWS / f"{name}.json").read_text(encoding="utf-8"))
        self.open(workflow, name)

    def open(self, workflow, name):
        self.page.evaluate(
            "([w, name]) => app.loadGraphData(w, true, true, name)", [workflow, name]
        )

    def saved(self):
        return json.loads(self.page.evaluate("JSON.stringify(app.rootGraph.serialize())"))

    def prompt(self):
        return self.page.evaluate("async () => (await app.graphToPrompt()).output")

    def on_node(self, kind, code, argument=None):
        """Run `code` with `node`, the first of that type, and `argument`."""
        find = "const node = app.rootGraph.nodes.find((node) => node.type === kind);"
        return self.page.evaluate(f"([kind, argument]) => {{ {find} {code} }}", [kind, argument])

    def set(self, kind, **values):
        for pair in values.items():
            find = "const widget = node.widgets.find((widget) => widget.name === argument[0]);"
            self.on_node(
                kind, find + "widget.value = argument[1]; widget.callback?.(widget.value)", pair
            )

    def get(self, kind, name):
        return self.on_node(
            kind, "return node.widgets.find((w) => w.name === argument).value", name
        )

    def queue(self, start=None):
        with self.page.expect_response(
            lambda r: r.url.endswith("/prompt") and r.request.method == "POST"
        ) as sent:
            start() if start else self.page.evaluate("app.queuePrompt(0, 1)")
        answer = sent.value.json()
        assert not answer["node_errors"], answer
        return answer["prompt_id"]

    def run(self, start=None):
        history = self.comfy.finish(self.queue(start))
        assert history["status"]["status_str"] == "success", history["status"]["messages"][-1]
        self.page.wait_for_timeout(500)  # for the result to reach the page
        return history

    def screenshot(self, name):
        if folder := os.environ.get("SCORE_SCREENSHOTS"):
            self.page.screenshot(path=f"{folder}/{name}.png")


def row(page, number):
    return page.locator(f".score-row[data-take='{number}']")


def order(panel):
    return panel.locator(".score-row[data-take]").evaluate_all(
        "(rows) => rows.map((row) => +row.dataset.take)"
    )


def result_of(history):
    return next(
        output["score_takes"][0]
        for output in history["outputs"].values()
        if "score_takes" in output
    )
