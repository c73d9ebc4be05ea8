"""Refine, on a source whose behaviour is known in closed form."""

import statistics

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.toys import (
    FormulaJudge,
    mixed,
    toy_judges,
    toy_sound,
)

from score_audio.diffusion.noise import keyed_noise
from score_audio.errors import ScoreError
from score_audio.ezaudio.schedule import signal_levels
from score_audio.rewards.composite import single
from score_audio.search.driver import search
from score_audio.search.methods import nearest_step
from score_audio.settings import MAX_POOL, Plan, Sampling
from score_audio.takes.take import TakeId
from score_audio.takes.variations import shortage, variations


def plan(budget=16, seed=0, method="refine"):
    return Plan(method, budget, seed, matched=False)


def by_reward(takes):
    return sorted(takes, key=lambda take: -take.reward)


def test_at_the_cost_of_16_takes_it_gets_closer_to_a_known_optimum_than_best_of_64():
    reward = single(FormulaJudge("x", lambda x: -(x - 1).square().sum()))
    gains = [
        search(toy_sound(), reward, plan(16, seed)).best.reward
        - search(toy_sound(), reward, plan(64, seed, "best-of-n")).best.reward
        for seed in range(20)
    ]
    assert statistics.mean(gains) > 3 * statistics.stdev(gains) / len(gains) ** 0.5


@pytest.mark.parametrize("level", [0.75, 0.97])
def test_a_child_resembles_its_parent_as_the_theory_says(level):
    """Noising to level a and denoising again leaves a unit Gaussian correlated by a²."""
    sound, parent = toy_sound(steps=200, size=20_000), TakeId(0, 0)
    fork = nearest_step(sound.source.signal, level)
    pair = torch.stack([sound.latent(parent), sound.latent(parent.child(fork, 0))])
    assert float(pair.corrcoef()[0, 1]) == pytest.approx(level**2, abs=0.025)
    assert float(pair[1].std()) == pytest.approx(1, abs=0.03)


@given(st.integers(1, 40), st.integers(2, 30), st.sampled_from([2, 4]))
def test_it_pays_once_and_costs_no_more_than_best_of_n_in_calls_or_time(budget, steps, judging):
    sound = toy_sound(steps=steps)
    sound.source.judging_calls = judging
    takes = search(sound, mixed(toy_judges()), plan(budget))
    calls, count, whole = takes.search.nfe, len(takes.ranked), 2 * steps + judging
    assert calls == sound.source.calls <= budget * 2 * steps
    assert (budget - 1) * whole < calls + judging * count <= budget * whole
    assert len({take.id for take in takes.ranked}) == count
    assert all(TakeId.parse(str(take.id)) == take.id for take in takes.ranked)


def test_a_single_step_leaves_nothing_to_refine():
    sound = toy_sound(steps=1)
    sound.source.signal = [0.5, 1]
    assert [take.round for take in search(sound, mixed(toy_judges()), plan()).ranked] == [0] * 16


def test_the_rounds_on_ezaudios_schedule():
    sound = toy_sound(steps=30)
    sound.source.signal = signal_levels(Sampling(schedule="quick"))
    takes = search(sound, mixed(toy_judges()), plan()).ranked
    rounds = [[take for take in takes if take.round == round_] for round_ in range(11)]
    assert len(rounds[0]) == 8
    assert {len(made) for made in rounds[1:]} <= {3, 4}
    levels = [sound.source.signal[made[0].id.fork_step] for made in rounds[1:]]
    assert levels == sorted(levels)
    assert (levels[0], levels[-1]) == pytest.approx((0.88, 0.97), abs=0.01)
    for round_, made in enumerate(rounds[1:], 1):
        best_so_far = [take.id for take in by_reward(takes) if take.round < round_][:2]
        assert {take.id.parent for take in made} == set(best_so_far)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_the_runners_up_are_the_best_of_the_other_families(alpha):
    takes = search(toy_sound(), mixed(toy_judges()), plan())
    listed = takes.mixed_by(takes.mix.at(alpha)).usable
    leaders = {take.id.founder: take for take in reversed(by_reward(listed))}
    assert len(leaders) == 8 < len(listed)
    assert listed[:8] == by_reward(leaders.values())
    assert listed[8:] == by_reward(listed[8:])


def test_hearing_the_finalists_again_takes_luck_out_of_the_winner(monkeypatch):
    def merit(x):
        return 3 * x[:4000].square().sum() / x.square().sum()  # the same after a short delay

    def with_luck(x):
        return merit(x) + 0.02 * keyed_noise([], str(x[:200].tolist()))

    def winners():
        reward = single(FormulaJudge("x", with_luck))
        for seed in range(12):
            takes = search(toy_sound(steps=10, size=16_000), reward, Plan("refine", 12, seed))
            true = float(merit(takes.audio(takes.best).samples[0]))
            yield true, takes.best.scores["x"] - true

    confirmed = torch.tensor(list(winners())).mean(0)
    monkeypatch.setattr("score_audio.search.methods._MOST_FINALISTS", 0)
    plain = torch.tensor(list(winners())).mean(0)
    assert confirmed[0] > plain[0]
    assert confirmed[1] < plain[1]


def test_variations_come_from_more_than_the_winning_family():
    takes = search(toy_sound(size=4000), mixed(toy_judges()), plan())
    assert len({take.id.founder for take in by_reward(takes.usable)[:8]}) == 1
    chosen = [take.id.founder for take in variations(takes, 4, takes.best)]
    assert len(set(chosen)) == 4
    assert set(chosen) <= {take.id.founder for take in takes.usable[:6]}
    assert len(variations(takes, 12, takes.best)) == 8
    assert "Only 8 of 12 variations" in shortage(takes, 8, 12)


def test_cheap_children_stop_at_the_pools_limit():
    sound = toy_sound(steps=200, size=2)
    sound.source.signal = [*(step / 400 for step in range(199)), 0.8, 1]
    sound.source.advance = lambda x, *_: (x, x)
    sound.source.judging_calls = 0
    assert MAX_POOL - 10 < len(search(sound, mixed(toy_judges()), plan(1024)).ranked) <= MAX_POOL


def test_a_late_child_is_rebuilt_from_its_name_alone():
    reward = mixed(toy_judges())
    takes = search(toy_sound(), reward, plan())
    assert str(takes.best.id).count("/") > 2
    cold = toy_sound().clip(TakeId.parse(str(takes.best.id)))
    assert torch.equal(cold.samples, takes.audio(takes.best).samples)
    with pytest.raises(ScoreError, match="impossible"):
        TakeId.parse("0:0/0:1")
