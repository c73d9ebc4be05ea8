"""What an installer reads, and new installs."""

import ast
import re
import subprocess
import sys

import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support.comfy import HOST, ROOT
from torch.torch_version import TorchVersion

import score_audio
from score_audio.errors import ScoreError
from score_audio.runtime.devices import Runtime

PROJECT = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
DECLARED = ast.literal_eval(re.search(r"dependencies = (\[.*?\])", PROJECT, re.DOTALL)[1])
REQUIREMENTS = list(map(Requirement, DECLARED))


def names_in(file):
    lines = file.read_text(encoding="utf-8").splitlines()
    return {canonicalize_name(Requirement(n).name) for n in lines if n and not n.startswith("#")}


@pytest.mark.host
def test_requirements_txt_holds_what_the_nodes_need_and_comfyui_lacks():
    declared = {canonicalize_name(needed.name) for needed in REQUIREMENTS}
    elsewhere = {"huggingface-hub", "matplotlib", "rich", "platformdirs"}  # not for the nodes
    lacking = declared - names_in(HOST / "requirements.txt") - elsewhere
    assert names_in(ROOT / "requirements.txt") == lacking
    assert {rule.operator for needed in REQUIREMENTS for rule in needed.specifier} == {">="}


def test_an_old_torch_is_named(monkeypatch):
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.7.0+cu126"))
    Runtime("cpu")
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.6.0+cu124"))
    with pytest.raises(ScoreError, match=r"needs torch 2\.7 or later, and this is 2\.6\.0"):
        Runtime("cpu")


def test_every_library_that_is_imported_is_declared():
    imported = set()
    for path in (ROOT / "score_audio").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                imported.add(node.module.split(".")[0])
    needed = {canonicalize_name(name) for name in imported - sys.stdlib_module_names}
    needed.remove("typing-extensions")  # only type checkers import it
    assert needed == {canonicalize_name(requirement.name) for requirement in REQUIREMENTS}


def test_the_version_is_the_changelogs_latest():
    latest = re.search(r"## (\S+)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"))[1]
    assert latest == score_audio.__version__
    assert f'version = "{latest}"' in (ROOT / "pyproject.toml").read_text(encoding="utf-8")


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in slugs, (page, anchor)


@pytest.mark.install
@pytest.mark.parametrize(
    ("route", "python"),
    [("comfy", "3.11"), ("comfy", "3.13"), ("wheel", "3.13"), ("git", "3.11")],
)
def test_a_new_install_runs_and_changes_nothing_that_was_there(route, python):
    script = ROOT / "scripts/check_installs.py"
    assert subprocess.call([sys.executable, script, route, "--python", python]) == 0
