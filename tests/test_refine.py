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

from score_audio.errors import ScoreError
from score_audio.ezaudio.schedule import signal_levels
from score_audio.rewards.composite import single
from score_audio.search.driver import search
from score_audio.search.methods import nearest_step
from score_audio.settings import MAX_POOL, Plan
from score_audio.takes.take import TakeId
from score_audio.takes.variations import variations


def plan(budget=16, seed=0, method="refine"):
    return Plan(method, budget, seed, matched=False)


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


@given(st.integers(1, 40), st.integers(2, 30))
def test_it_pays_once_and_costs_no_more_than_best_of_n_in_calls_or_time(budget, steps):
    sound = toy_sound(steps=steps)
    takes = search(sound, mixed(toy_judges()), plan(budget))
    calls, count = takes.search.nfe / (2 * steps), len(takes.ranked)
    assert takes.search.nfe == sound.source.calls
    assert calls <= budget
    assert budget - 1 < calls + 0.02 * count <= budget * 1.02 + 1e-9  # as docs/method.md prices it
    assert len({take.id for take in takes.ranked}) == count
    assert all(TakeId.parse(str(take.id)) == take.id for take in takes.ranked)


def test_a_single_step_leaves_nothing_to_refine():
    sound = toy_sound(steps=1)
    sound.source.signal = [0.5, 1]
    assert [take.round for take in search(sound, mixed(toy_judges()), plan()).ranked] == [0] * 16


def test_the_rounds_on_ezaudios_schedule():
    sound = toy_sound(steps=100)
    sound.source.signal = signal_levels(100)
    takes = search(sound, mixed(toy_judges()), plan()).ranked
    rounds = [[take for take in takes if take.round == round_] for round_ in range(11)]
    assert [len(made) for made in rounds] == [8, 3, 3, 4, 4, 4, 4, 4, 4, 4, 5]
    levels = [sound.source.signal[made[0].id.fork_step] for made in rounds[1:]]
    assert levels == sorted(levels)
    assert (levels[0], levels[-1]) == pytest.approx((0.75, 0.97), abs=0.01)
    for round_, made in enumerate(rounds[1:], 1):
        best_so_far = [take.id for take in takes if take.round < round_][:2]
        assert {take.id.parent for take in made} == set(best_so_far)


def test_variations_come_from_more_than_the_winning_family():
    takes = search(toy_sound(size=4000), mixed(toy_judges()), plan())
    assert len({take.id.founder for take in takes.usable[:8]}) == 1
    assert len({take.id.founder for take in variations(takes, 4, takes.best)}) >= 3
    families = list(dict.fromkeys(take.id.founder for take in takes.usable))
    chosen = {take.id.founder for take in variations(takes, 8, takes.best)}
    assert chosen <= set(families[:4])


def test_cheap_children_stop_at_the_pools_limit():
    sound = toy_sound(steps=200, size=2)
    sound.source.signal = [*(step / 400 for step in range(199)), 0.8, 1]
    sound.source.advance = lambda x, *_: (x, x)
    assert MAX_POOL - 10 < len(search(sound, mixed(toy_judges()), plan(1024)).ranked) <= MAX_POOL


def test_a_late_child_is_rebuilt_from_its_name_alone():
    reward = mixed(toy_judges())
    takes = search(toy_sound(), reward, plan())
    assert str(takes.best.id).count("/") > 2
    cold = toy_sound().clip(TakeId.parse(str(takes.best.id)))
    assert torch.equal(cold.samples, takes.audio(takes.best).samples)
    with pytest.raises(ScoreError, match="impossible"):
        TakeId.parse("0:0/0:1")
