"""The search methods and what they store, on a source whose behaviour is known in closed form."""

import math
import statistics
from dataclasses import replace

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

from score_audio.diffusion.noise import State, keyed_noise, mutate
from score_audio.errors import ScoreError
from score_audio.ezaudio.schedule import signal_levels
from score_audio.rewards.composite import single
from score_audio.runtime.devices import Runtime
from score_audio.search.driver import search
from score_audio.search.methods import fork_steps
from score_audio.settings import Evolution, Plan, Sampling
from score_audio.takes.take import TakeId

BEST_OF_N = Plan("best-of-n", matched=False)
EVOSEARCH = replace(BEST_OF_N, method="evosearch")
REFINE = replace(BEST_OF_N, method="refine")
PLANS = [BEST_OF_N, EVOSEARCH, REFINE]
every_method = pytest.mark.parametrize("plan", PLANS, ids=lambda plan: plan.method)


def outcome(takes):
    return takes.search.nfe, [(take.id, take.reward, take.scores) for take in takes.ranked]


def test_naive_is_the_first_take_of_best_of_n():
    reward = mixed(toy_judges())
    naive = search(toy_sound(), reward, replace(BEST_OF_N, method="naive"))
    first = next(t for t in search(toy_sound(), reward, BEST_OF_N).ranked if t.number == 1)
    assert (naive.search.nfe, len(naive.ranked), naive.best.reward) == (40, 1, 0)
    assert naive.best.scores == first.scores


def test_best_of_n_reaches_the_expected_maximum_of_its_takes():
    reward = single(FormulaJudge("x", lambda x: x[0]))
    found = [search(toy_sound(), reward, replace(BEST_OF_N, seed=seed)) for seed in range(60)]
    spread = statistics.stdev(take.reward for takes in found for take in takes.ranked)
    # The expected maximum of 16 unit Gaussians is 1.766, and one maximum varies by 0.54.
    assert statistics.mean(takes.best.reward for takes in found) / spread == pytest.approx(
        1.766, abs=0.2
    )


def test_evosearch_gets_closer_to_a_known_optimum_than_best_of_n_at_equal_cost():
    optimum = torch.ones(16)
    reward = single(FormulaJudge("x", lambda x: -(x - optimum).square().sum()))
    gains = []
    for seed in range(40):
        evolved, drawn = (
            search(toy_sound(), reward, replace(p, seed=seed)) for p in (EVOSEARCH, BEST_OF_N)
        )
        assert evolved.search.nfe <= drawn.search.nfe
        distance = (10 * evolved.audio(evolved.best).samples[0] - optimum).square().sum()
        assert evolved.best.reward == pytest.approx(-float(distance), abs=1e-3)
        gains.append(evolved.best.reward - drawn.best.reward)
    assert statistics.mean(gains) > 3 * statistics.stdev(gains) / math.sqrt(len(gains))


@pytest.mark.parametrize("strength", [0.0, 0.2, 0.8])
def test_a_child_resembles_its_parent_as_the_theory_says(strength):
    """At eta 1 the toy is a reversed diffusion: siblings from level a correlate by a²."""
    sound = toy_sound(steps=200, size=20_000)
    (fork,) = fork_steps(sound.source.signal, [0.75])
    parent = TakeId(0, 0)
    pair = torch.stack([sound.latent(parent), sound.latent(parent.child(fork, 0, strength))])
    a2 = sound.source.signal[fork] ** 2
    kept = a2 + math.sqrt(1 - strength**2) * (1 - a2)  # of the latent, by the mutation
    variance = kept**2 + strength**2 * (1 - a2)
    wanted = a2 * kept / math.sqrt(a2 * variance + 1 - a2)
    assert float(pair.corrcoef()[0, 1]) == pytest.approx(wanted, abs=0.025)


def test_mutation_keeps_the_signal_and_the_noise_level():
    clean, old, new = (keyed_noise([50_000], key) for key in "abc")
    noise = (mutate(State(0.6 * clean + 0.8 * old, clean), 0.6, 0.2, new) - 0.6 * clean) / 0.8
    torch.testing.assert_close(noise, math.sqrt(0.96) * old + 0.2 * new, atol=1e-5, rtol=0)


def test_children_differ_under_a_deterministic_sampler():
    takes = search(toy_sound(eta=0), mixed(toy_judges()), EVOSEARCH)
    assert len({take.scores["pq"] for take in takes.ranked}) == len(takes.ranked)


def test_the_budget_rule_on_ezaudios_schedule():
    sound = toy_sound(steps=100)
    sound.source.signal = signal_levels(Sampling())
    takes = search(sound, mixed(toy_judges()), EVOSEARCH)
    forks = [take.id.fork_step for take in takes.ranked]
    assert {step: forks.count(step) for step in set(forks)} == {0: 8, 51: 8, 70: 13}
    assert takes.search.nfe == sound.source.calls == 2 * (800 + 8 * 49 + 13 * 30)


@given(
    st.integers(4, 24),
    st.integers(2, 30),
    st.floats(0.1, 0.9),
    st.integers(1, 5),
    st.sets(st.sampled_from([0.01, 0.3, 0.5, 0.75, 0.99]), min_size=1),
)
def test_evosearch_pays_once_and_stays_within_any_budget(budget, steps, share, elites, levels):
    sound = toy_sound(steps=steps)
    evolution = Evolution(share, tuple(sorted(levels)), elites)
    takes = search(
        sound, mixed(toy_judges()), replace(EVOSEARCH, budget=budget, evolution=evolution)
    )
    whole = 2 * steps
    assert (
        (budget - len(levels)) * whole <= takes.search.nfe == sound.source.calls <= budget * whole
    )
    assert len({take.id for take in takes.ranked}) == len(takes.ranked)


def test_the_two_best_so_far_are_parents_in_turn():
    takes = search(toy_sound(), mixed(toy_judges()), EVOSEARCH)
    for round_ in (1, 2):
        elites = [take.id for take in takes.ranked if take.round < round_][:2]
        children = sorted((t for t in takes.ranked if t.round == round_), key=lambda t: t.number)
        assert [child.id.parent for child in children] == (elites * 20)[: len(children)]


def test_founders_set_the_statistics_for_later_rounds():
    takes = search(toy_sound(), mixed(toy_judges()), EVOSEARCH)
    founders = torch.tensor([take.parts for take in takes.ranked if take.round == 0])
    torch.testing.assert_close(founders.mean(0), torch.zeros(2))
    torch.testing.assert_close(founders.std(0, correction=0), torch.ones(2))


def test_small_budgets_are_sent_to_best_of_n():
    with pytest.raises(ScoreError, match="Best-of-N"):
        replace(EVOSEARCH, budget=3)
    with pytest.raises(ScoreError, match="Best-of-N"):
        search(toy_sound(steps=1), mixed(toy_judges()), EVOSEARCH)


@every_method
def test_batch_size_changes_nothing(plan):
    reward = mixed(toy_judges())
    one, five = (search(toy_sound(), reward, replace(plan, batch_size=size)) for size in (1, 5))
    assert outcome(one) == outcome(five)


def test_neighbouring_seeds_share_no_take():
    reward = mixed(toy_judges())
    found = [search(toy_sound(), reward, replace(BEST_OF_N, seed=seed)) for seed in (0, 1)]
    assert len({take.scores["pq"] for takes in found for take in takes.ranked}) == 32


def test_noise_is_the_same_in_every_release():
    """Saved picks and exported files name takes by these keys."""
    take = TakeId(7, 3).child(51, 1, 0.2)
    assert str(take) == "7:3/51~0.2:1"
    assert keyed_noise([128], f"{take} start")[:3].tolist() == pytest.approx(
        [0.517, 0.5167, -0.0181], abs=1e-4
    )


def test_a_new_alpha_costs_nothing_and_more_takes_cost_only_the_new_ones():
    sound, judges = toy_sound(), toy_judges()

    def work(alpha, budget):
        takes = search(sound, mixed(judges, alpha), replace(BEST_OF_N, budget=budget))
        return (
            takes.search.nfe // 40,
            takes.search.nfe_done // 40,
            sound.source.calls // 40,
            judges[0].scored,
        )

    assert work(0.5, 8) == (8, 8, 8, 8)
    assert work(0.9, 8) == (8, 0, 8, 8)
    assert work(0.1, 12) == (12, 4, 12, 12)
    third = FormulaJudge("ce", lambda x: x[2])
    assert (
        search(sound, mixed([judges[0], third]), replace(BEST_OF_N, budget=12)).search.nfe_done == 0
    )
    assert (third.scored, judges[0].scored) == (12, 12)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(PLANS),
            st.integers(4, 8),
            st.floats(0, 1),
            st.sampled_from([0.2, 0.5]),
        ),
        min_size=2,
        max_size=4,
    ),
    st.booleans(),
)
def test_warm_equals_cold_whatever_the_store_holds(runs, forgetful):
    sound, judges = toy_sound(steps=6), toy_judges()
    for plan, budget, alpha, mutation in runs:
        for kind in ("audio", "latent", "state 2") if forgetful else ():
            for key in sound.store.keys(kind)[::2]:
                sound.store.remove(key)
        plan = replace(plan, budget=budget, evolution=Evolution(mutation=mutation))
        warm, cold = (search(s, mixed(judges, alpha), plan) for s in (sound, toy_sound(steps=6)))
        assert outcome(warm) == outcome(cold)
        assert torch.equal(warm.audio(warm.best).samples, cold.audio(cold.best).samples)


def test_scores_are_kept_apart_by_loudness_and_checkpoint():
    sound = toy_sound()
    first, second = (
        single(FormulaJudge("clap", lambda x, i=i: x[i], f"model {i}")) for i in (0, 1)
    )
    plans = [(first, BEST_OF_N), (second, BEST_OF_N), (first, replace(BEST_OF_N, matched=True))]
    assert len({search(sound, reward, plan).best.reward for reward, plan in plans}) == 3


@every_method
def test_out_of_memory_halves_the_batch_and_goes_on(plan):
    sound, reward = toy_sound(), mixed(toy_judges())
    advance = sound.source.advance

    def advance_two_at_most(x, *arguments):
        if len(x) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return advance(x, *arguments)

    sound.source.advance = advance_two_at_most
    assert outcome(search(sound, reward, plan)) == outcome(search(toy_sound(), reward, plan))
    assert max(sound.source.batches) == 2


def test_a_take_that_cannot_fit_gets_advice_and_other_errors_pass():
    sound = toy_sound()
    sound.source.decode = lambda _: torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(ScoreError, match="even one take at a time"):
        search(sound, mixed(toy_judges()), BEST_OF_N)
    sound.source.decode = lambda clean: clean @ clean[:, :3].T
    with pytest.raises(RuntimeError, match="shapes"):
        search(sound, mixed(toy_judges()), BEST_OF_N)


def test_a_cancelled_search_stops_within_a_step_and_resumes():
    class Cancelled(BaseException):
        pass

    class Impatient(Runtime):
        def progress(self, stage, done, total):
            if sound.source.calls == 2 * 4 * 25:
                self.progress = lambda *_: None
                raise Cancelled

    sound, plan = toy_sound(Impatient("cpu")), replace(BEST_OF_N, batch_size=4)
    with pytest.raises(Cancelled):
        search(sound, mixed(toy_judges()), plan)
    assert sound.source.calls == 2 * 4 * 25
    assert search(sound, mixed(toy_judges()), plan).search.nfe_done == 12 * 40


@every_method
def test_silent_and_non_finite_takes_never_win_or_breed(plan):
    sound = toy_sound()

    def spoil_the_best(clean):
        first = clean[:, None, :1]
        return torch.where(
            first > 0.4, torch.nan, torch.where(first > 0, 1e-5, 0.1) * clean[:, None]
        )

    sound.source.decode = spoil_the_best
    takes = search(sound, mixed(toy_judges(), 1), plan)
    rejected = takes.ranked[len(takes.usable) :]
    assert {take.rejection for take in rejected} == {"silent", "not finite"}
    assert takes.best.scores["clap"] < 0
    assert not {take.id for take in rejected} & {take.id.parent for take in takes.ranked}


def test_it_is_an_error_when_every_take_is_rejected():
    sound = toy_sound()
    sound.source.decode = lambda clean: 0 * clean[:, None]
    with pytest.raises(ScoreError, match=r"Every take was rejected \(16 silent\)"):
        search(sound, mixed(toy_judges()), BEST_OF_N)


def test_a_judge_that_fails_on_a_take_rejects_it_only_for_its_own_reward():
    sound, (clap, _) = toy_sound(), toy_judges()
    flaky = FormulaJudge("pq", lambda x: x[1].sqrt())
    assert (
        search(sound, mixed([clap, flaky]), BEST_OF_N).ranked[-1].rejection
        == "unscorable by a formula"
    )
    assert len(search(sound, single(clap), BEST_OF_N).usable) == 16


def test_a_brood_past_the_limit_is_refused_before_any_work():
    sound = toy_sound(steps=200)
    with pytest.raises(ScoreError, match="limit is 4096"):
        search(
            sound,
            mixed(toy_judges()),
            Plan("evosearch", 1024, evolution=Evolution(levels=(0.999,))),
        )
    assert sound.source.calls == 0


@given(
    st.integers(0, 2**64 - 1), st.lists(st.tuples(st.integers(0, 999), st.floats(0, 1)), max_size=4)
)
def test_a_takes_name_reads_back(seed, generations):
    take = TakeId(seed, 3)
    for fork, (index, mutation) in enumerate(generations, 1):
        take = take.child(fork, index, mutation)
    assert TakeId.parse(str(take)) == take
