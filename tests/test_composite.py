import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from support.toys import FormulaJudge, mixed, toy_judges

from score_audio.composite import Statistics, best_first, composite, ranks, single, standardize
from score_audio.errors import ScoreError

CLAP, PQ = (single(judge) for judge in toy_judges())
CE = single(FormulaJudge("ce", None))


def rewards(reward, rows):
    scores = np.array(rows, dtype=float)
    return reward.combine(reward.parts(scores, len(scores))).tolist()


def test_the_papers_equations():
    reward = composite(
        standardize(CLAP, Statistics(0.65, 0.1)), standardize(PQ, Statistics(5.73, 0.8)), 0.25
    )
    assert rewards(reward, [[0.75, 4.13]]) == pytest.approx([0.25 * 1 + 0.75 * -2])


def test_a_single_reward_is_its_raw_score():
    assert rewards(PQ, [[6.1], [5.2]]) == [6.1, 5.2]


def test_weights_multiply_along_a_chain():
    chain = composite(mixed(toy_judges(), 0.25), standardize(CE), 0.8)
    assert [term.weight for term in chain.terms] == pytest.approx([0.2, 0.6, 0.2])
    assert chain.labels == ["clap", "pq", "ce"]


def test_two_checkpoints_of_one_reward_keep_separate_scores():
    other = single(FormulaJudge("clap", None, "another"))
    assert composite(CLAP, other, 0.5, by_rank=True).labels == ["clap", "clap2"]


def test_rank_aggregation_averages_ties_and_needs_no_statistics():
    reward = composite(CLAP, PQ, 0.75, by_rank=True)
    assert rewards(reward, [[0.1, 7], [0.3, 5], [0.3, 6]]) == pytest.approx([1.5, 2.125, 2.375])


@given(st.lists(st.integers(0, 6), min_size=1, max_size=20))
def test_ranks_agree_with_scipy(values):
    assert ranks(np.array(values, dtype=float)).tolist() == scipy.stats.rankdata(values).tolist()


@given(st.integers(0, 999), st.floats(0, 1), st.floats(0.01, 100), st.floats(-100, 100))
def test_a_rewards_scale_and_offset_cannot_matter(seed, alpha, scale, offset):
    scores, reward = np.random.default_rng(seed).normal(size=(8, 2)), mixed(toy_judges(), alpha)
    assert rewards(reward, scores * [scale, 1] + offset) == pytest.approx(
        rewards(reward, scores), abs=1e-9
    )


def test_one_take_or_no_spread_gives_zero():
    reward = mixed(toy_judges())
    assert rewards(reward, [[0.4, 6]]) == [0]
    assert rewards(reward, [[0.4, 6], [0.4 + 1e-7, 7]]) == pytest.approx([-0.5, 0.5])


def test_the_earlier_take_wins_a_tie():
    assert best_first([1, 2, 2 + 5e-7, 2 + 5e-6]) == [3, 1, 2, 0]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: composite(standardize(CLAP), PQ, 0.5), "PQ.*Put a Standardize"),
        (lambda: composite(mixed(toy_judges()), CE, 0.5, by_rank=True), "same aggregation"),
        (
            lambda: composite(mixed(toy_judges(), by_rank=True), standardize(CE), 0.5),
            "same aggregation",
        ),
        (lambda: standardize(mixed(toy_judges())), "single reward"),
        (lambda: mixed(toy_judges(), 1.5), "from 0 to 1, not 1.5"),
        (lambda: mixed(toy_judges(), float("nan")), "from 0 to 1"),
        (lambda: Statistics(0.5, 0), "above 0"),
    ],
)
def test_mistakes_name_their_fix(build, message):
    with pytest.raises(ScoreError, match=message):
        build()
