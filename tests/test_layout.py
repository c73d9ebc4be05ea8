"""The folders keep their order, and the examples in the manual run."""

import ast
import re
import subprocess
import sys

import pytest
from support.comfy import ROOT
from support.files import save
from support.toys import RUNTIME, mixed, noise, toy_judges, toy_sound

from score_audio import settings
from score_audio.rewards.composite import single
from score_audio.search import METHODS, best_of_n, nearest_step
from score_audio.search.driver import search
from score_audio.settings import Plan

ARCHITECTURE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
PACKAGE = ROOT / "score_audio"


def heights():
    """From the table in docs/architecture.md, whose rows run from the top down."""
    table = ARCHITECTURE.split("## Folders")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    return {name: -row for row, cell in enumerate(cells) for name in re.findall(r"`(\w+)", cell)}


def imports_of(path):
    """The package's top-level parts that a file imports, even late or only for types."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for target in (base / alias.name for alias in node.names):
                if target.is_relative_to(PACKAGE) and target.name != "__version__":
                    yield target.relative_to(PACKAGE).parts[0]


def test_each_folder_imports_only_from_those_below_it():
    order, checked = heights(), 0
    for path in [*PACKAGE.rglob("*.py"), *ROOT.glob("nodes/*.py")]:
        part = path.relative_to(PACKAGE if path.is_relative_to(PACKAGE) else ROOT).parts[0]
        if not (part := part.removesuffix(".py")).startswith("__"):
            for imported in set(imports_of(path)) - {part}:
                assert order[imported] < order[part], f"{path.relative_to(ROOT)} uses {imported}"
                checked += 1
    assert checked > 100


def test_importing_the_package_loads_no_library():
    code = "import sys, score_audio; score_audio.Vary; from score_audio import cli, ScoreError; "
    code += "print(*{'torch', 'numpy', 'scipy', 'transformers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def run(code, **names):
    exec(code, names)
    return names


RELEASED_JUDGE, RELEASED_METHOD = examples("tests/fixtures/version-2/extending.md")
JUDGE, METHOD = examples("docs/architecture.md")


@pytest.mark.parametrize("code", [JUDGE, RELEASED_JUDGE], ids=["today", "0.2.0"])
def test_the_example_judge_steers_a_search(code):
    punch = run(code)["Punch"](RUNTIME)
    takes = search(toy_sound(size=400), single(punch), Plan("best-of-n", 6, matched=False))
    for take in takes.ranked:
        heard = punch.resample(takes.audio(take))
        assert take.reward == pytest.approx(float(heard.abs().max() / heard.std()))


@pytest.mark.parametrize("code", [METHOD, RELEASED_METHOD], ids=["today", "0.2.0"])
def test_the_example_method_polishes_the_best_founder(code, monkeypatch):
    polish = run(code, best_of_n=best_of_n, nearest_step=nearest_step)["polish"]
    monkeypatch.setitem(METHODS, "polish", polish)
    monkeypatch.setitem(settings.METHODS, "polish", "Polish")
    ranked = search(toy_sound(), mixed(toy_judges()), Plan("polish", 5)).ranked
    ranked.sort(key=lambda take: -take.reward)
    (child,), founders = ([t.id for t in ranked if t.round == round_] for round_ in (1, 0))
    assert (len(founders), child.parent) == (4, founders[0])


@pytest.mark.download
def test_the_python_pages_examples_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "rain.wav", noise(2, 44_100, channels=2))
    (tmp_path / "cues.csv").write_text("name,prompt,seconds\nSea,sea waves,0.5\n")
    names = run("\n".join(examples("docs/python.md")))
    written = sorted(file.relative_to(tmp_path).as_posix() for file in tmp_path.rglob("*.*"))
    written = [name for name in written if "/." not in name]
    assert written == [
        "again/sea-waves_01.wav",
        "cues.csv",
        "game/sea-waves_01.flac",
        "game/sea-waves_02.flac",
        "level/Sea_01.wav",
        "level/listen.html",
        "level/report.csv",
        "out/rain_01.wav",
        "out/sea-waves_01.wav",
        "rain.wav",
    ]
    assert (names["samples"].shape, names["rate"]) == ((1, 48_000), 24_000)
    assert names["library"].best.name.endswith("sea-waves_01.wav")
    assert set(names["steady"].best.scores) == {"clap", "steadiness"}
