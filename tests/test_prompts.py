import csv

import pytest

from score_audio.errors import ScoreError
from score_audio.rewards.prompts import remarks_on, require_english


@pytest.mark.parametrize("prompt", ["狗在叫", "дождь", "مطر", "雨の音 4k", "🐕", "?!"])
def test_a_prompt_in_another_script_is_refused(prompt, mini_clap):
    for check in (require_english, mini_clap.check_prompt):
        with pytest.raises(ScoreError, match="English"):
            check(prompt)


@pytest.mark.parametrize(
    ("prompt", "word"),
    [
        ("Rain, but no baby crying", "avoid"),
        ("a street WITHOUT cars", "avoid"),
        ("a dog that isn't barking", "avoid"),
        ("(rain:1.8)", "Weights"),
        ("wind, (heavy rain : .5)", "Weights"),
        ("((thunder))", "Weights"),
        ("rain::2 wind::1", "Weights"),
        ("a big 太鼓 drum", "太鼓"),
    ],
)
def test_what_will_be_misread_gets_one_remark(prompt, word):
    require_english(prompt)
    (remark,) = remarks_on(prompt)
    assert word in remark


@pytest.mark.parametrize(
    "prompt",
    [
        "a café at 30°",
        "808",
        "a bell (at 3:30)",
        "engine No. 5",
        "a piano note",
        "a no-frills bell",
    ],
)
def test_plain_prompts_get_none(prompt):
    require_english(prompt)
    assert remarks_on(prompt) == []


def test_avoid_is_checked_too_but_may_say_no():
    assert remarks_on("rain", avoid="no music") == []
    assert "Weights" in remarks_on("rain", avoid="(music:1.4)")[0]


def test_real_captions_pass(shared_data):
    with (shared_data / "audiocaps/test.csv").open(encoding="utf-8", newline="") as file:
        captions = [row["caption"] for row in csv.DictReader(file)]
    require_english(*captions)
    assert 0 < sum(bool(remarks_on(caption)) for caption in captions) < 0.005 * len(captions)
