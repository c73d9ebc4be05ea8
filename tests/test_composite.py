import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from support.toys import FormulaJudge, mixed, toy_judges

from score_audio.errors import ScoreError
from score_audio.rewards.composite import (
    Statistics,
    best_first,
    composite,
    ranks,
    single,
    standardize,
)

CLAP, PQ = (single(judge) for judge in toy_judges())
CE = single(FormulaJudge("ce", None))


def rewards(reward, rows):
    scores = np.array(rows, dtype=float)
    return list(map(reward.mix.combine, reward.parts(scores, scores).tolist()))


def test_the_papers_equations():
    clap, pq = (single(term.judge) for term in known_spreads().terms)
    reward = composite(
        standardize(clap, Statistics(0.65, 0.1)), standardize(pq, Statistics(5.73, 0.8)), 0.25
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


def known_spreads():
    judges = toy_judges()
    judges[0].spreads, judges[1].spreads = {"clap": 0.07}, {"pq": 0.6}
    return mixed(judges)


def test_of_two_takes_the_larger_gap_wins_in_either_order():
    for better, worse in [([0.5, 5.0], [0.1, 5.5]), ([0.40, 7.0], [0.42, 5.0])]:
        assert best_first(rewards(known_spreads(), [better, worse])) == [0, 1]
        assert best_first(rewards(known_spreads(), [worse, better])) == [1, 0]


@pytest.mark.parametrize("count", [3, 16, 1000])
def test_a_judge_on_which_takes_barely_differ_does_not_decide(count):
    scores = np.random.default_rng(0).normal([0.4, 6], [0.07, 0.01], (count, 2))
    z = known_spreads().parts(scores, scores)
    assert z[:, 1].std() < 0.1 * z[:, 0].std()


def test_many_takes_set_their_own_scale():
    scores = np.random.default_rng(0).normal([0.4, 6], [0.2, 0.4], (200, 2))
    assert known_spreads().parts(scores, scores).std(0) == pytest.approx([1, 1], abs=0.02)


def test_a_raw_reward_is_standardized_when_it_is_mixed():
    rows = [[0.1, 7], [0.3, 5], [0.35, 6]]
    assert rewards(composite(CLAP, PQ, 0.3), rows) == rewards(mixed(toy_judges(), 0.3), rows)


def test_the_earlier_take_wins_a_tie():
    assert best_first([1, 2, 2 + 5e-7, 2 + 5e-6]) == [3, 1, 2, 0]


@pytest.mark.parametrize(
    ("build", "message"),
    [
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
