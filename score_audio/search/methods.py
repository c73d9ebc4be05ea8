"""The search methods. Each is a function that spends a budget adding takes to a pool."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice

from ..errors import ScoreError
from ..settings import MAX_POOL, Plan
from ..takes.take import ASKED_FOR, TakeId
from .pool import Pool

REFINING_LEVELS = tuple(0.88 + 0.09 * round_ / 9 for round_ in range(10))
_FEWEST_FOUNDERS = 4  # for statistics worth the name
_PARENTS = 2
_MOST_FINALISTS = 6
_BROOD, _BROOD_SIGNAL = 4, 0.7
_FIRST_OF_BROOD = 1000  # past any child of Refine's


def naive(pool: Pool) -> None:
    pool.add(pool.founders(1))


def best_of_n(pool: Pool) -> None:
    pool.add(pool.founders(pool.plan.budget))


def evosearch(pool: Pool) -> None:
    """Finish some founders, then at each level fork the best takes so far into mutated children."""
    source, budget, evolution = pool.sound.source, pool.plan.budget, pool.plan.evolution
    if pool.sound.steps < 2:
        raise ScoreError(
            "EvoSearch needs at least 2 steps. Raise them or a variation's strength, "
            "or use Best-of-N."
        )
    forks = fork_steps(source.signal, evolution.levels)
    # Two at least, or their statistics would have no spread.
    founders = max(2, int(budget * evolution.founder_share + 1e-9))
    per_fork = (budget - founders) * source.cost_from(0) // len(forks)
    broods = {fork: per_fork // source.cost_from(fork) for fork in forks}
    if (total := founders + sum(broods.values())) > MAX_POOL:
        raise ScoreError(
            f"These levels would make {total} takes, and the limit is {MAX_POOL}. "
            "Lower the levels or the budget."
        )
    pool.add(pool.founders(founders), keep=forks)
    for fork, brood in broods.items():
        elites = pool.best(evolution.elites)
        children = [
            elites[n % len(elites)].child(fork, n // len(elites), evolution.mutation)
            for n in range(brood)
        ]
        pool.add(children, keep=forks)


def refine(pool: Pool) -> None:
    """Finish some founders, then again and again add noise to the best takes and denoise them."""
    source, steps, budget = pool.sound.source, pool.sound.steps, pool.plan.budget
    founders = max(_FEWEST_FOUNDERS, budget // 2)
    # Each generation of a variation would drift further from its recording than was asked.
    if founders >= budget or steps < 2 or source.varies:
        return best_of_n(pool)
    pool.add(pool.founders(founders))
    forks = [nearest_step(source.signal, level) for level in REFINING_LEVELS]
    judging = source.judging_calls / max(1, pool.calls_of_a_founder)
    prices = [source.cost_from(fork) / source.cost_from(0) + judging for fork in forks]
    finalists = most_finalists(pool.plan)
    left = max(0, (budget - founders) * (1 + judging) - finalists * judging)
    born: Counter[tuple[TakeId, int]] = Counter()
    for round_, fork in enumerate(forks):
        brood = min(int(left / sum(prices[round_:])), (MAX_POOL - founders) // len(forks))
        left -= brood * prices[round_]
        children = []
        for parent in islice(cycle(pool.best(_PARENTS)), brood):
            children.append(parent.child(fork, born[parent, fork]))
            born[parent, fork] += 1
        if children:
            pool.add(children)
    _confirm_leader(pool, finalists)


def most_finalists(plan: Plan) -> int:
    """Those that Refine judges again. As generated, a score is that of the take alone."""
    return min(plan.budget // 2, _MOST_FINALISTS) if plan.matched else 0


def _confirm_leader(pool: Pool, finalists: int) -> None:
    """The best of many near twins is often just the luckiest with the judges."""
    confirmed: list[TakeId] = []
    while len(confirmed) < finalists and pool.best(1)[0] not in confirmed:
        unconfirmed = [take for take in pool.best(len(confirmed) + 2) if take not in confirmed]
        pool.judge_again(pair := unconfirmed[: min(2, finalists - len(confirmed))])
        confirmed += pair


def breed(pool: Pool, parent: TakeId, nth: int) -> None:
    """More like this: the parent's nth brood, which differs from it more than Refine's do."""
    if pool.sound.steps < 2:
        raise ScoreError("More like a take needs at least 2 steps. Raise them.")
    fork = nearest_step(pool.sound.source.signal, _BROOD_SIGNAL)
    first = _FIRST_OF_BROOD + nth * _BROOD
    pool.add([parent.child(fork, first + n) for n in range(_BROOD)], round_=ASKED_FOR)


def nearest_step(signal: Sequence[float], level: float) -> int:
    """Never the first step, where a child would keep nothing of its parent.

    A timed sound passes its last levels twice, and the second time is the cheaper.
    """
    return min(range(len(signal) - 2, 0, -1), key=lambda step: abs(signal[step] - level))


def fork_steps(signal: Sequence[float], levels: Sequence[float]) -> list[int]:
    return sorted({nearest_step(signal, level) for level in levels})


METHODS = {"naive": naive, "best-of-n": best_of_n, "evosearch": evosearch, "refine": refine}
UNSTEERED = ("naive", "best-of-n")  # they make the same takes at any α
