"""Run a search: spend its budget, keep it in the store as it grows, and tell whoever listens."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from ..diffusion.recipe import Recipe
from ..rewards.composite import Reward
from ..rewards.jury import JUDGING
from ..runtime.keys import digest
from ..settings import Plan
from ..takes import history
from ..takes.keys import entry_of, search_key
from ..takes.picks import Pick
from ..takes.ranking import Ranking, Search
from ..takes.take import TakeId
from .methods import METHODS, UNSTEERED
from .pool import Pool
from .rendering import Renderer

Listener = Callable[[Ranking], None]  # given all the takes so far, as more are judged


def search(
    renderer: Renderer,
    reward: Reward,
    plan: Plan,
    picks: Sequence[Pick] = (),
    on_takes: Listener | None = None,
) -> Ranking:
    """Rank every take that the plan finishes, and any pick of this sound that is not stored.

    A pick that holds its search gets that back from the store instead, whatever α is now.
    """
    recipe, store = renderer.sound.recipe, renderer.store
    request, calls_before = _request(recipe, reward, plan), renderer.denoiser_calls
    if held := _held(renderer, reward, plan, request, picks):
        return held
    steering = [] if plan.method in UNSTEERED else [term.weight for term in reward.terms]
    key = search_key(recipe.shelf(plan.seed), digest([request, steering]))

    def ranking(pool: Pool, finished: bool) -> Ranking:
        calls = pool.calls, renderer.denoiser_calls - calls_before
        spent = 1 if finished else pool.spent
        found = Search(request, recipe, plan, *calls, finished, spent=spent)
        result = Ranking(
            pool.ranked(), reward.mix, recipe.prompt, plan.matched, pool.media, found, key
        )
        history.save(store, result)
        return result.noting(store.remark)

    def report(pool: Pool) -> None:
        if pool.has_usable:
            so_far = ranking(pool, finished=False)
            if on_takes:
                on_takes(so_far)

    with store.running(recipe.shelf(plan.seed)):
        pool = _spend(Pool(renderer, reward, plan, report), report if on_takes else None)
        if not pool.is_all_stored:  # the store was cleared meanwhile
            pool = _spend(Pool(renderer, reward, plan, report), report if on_takes else None)
    own = [pick for pick in picks if pick.sound == recipe.key(plan.seed)]
    unstored = {pick.take for pick in own if not pick.recall(store, renderer.sound.finish)}
    pool.carry_over([TakeId.parse(name) for name in sorted(unstored)])
    store.watch(pool.media.shelf)
    return ranking(pool, finished=True)


def _spend(pool: Pool, at_ctrl_c: Callable[[Pool], None] | None) -> Pool:
    try:
        METHODS[pool.plan.method](pool)
    except KeyboardInterrupt:
        if at_ctrl_c:  # a second Ctrl+C ends this too
            pool.judge_denoised()
            at_ctrl_c(pool)
        raise
    return pool


def _request(recipe: Recipe, reward: Reward, plan: Plan) -> str:
    """A digest of all that a search is asked for, apart from α."""
    terms = [
        [t.judge.fingerprint, t.judge.checksum, t.axis, [share.prompt_side for share in t.shares]]
        for t in reward.terms
    ]
    statistics = [column.statistics for column in reward.mix.columns]
    how = replace(plan, batch_size=None)
    return digest([recipe.key(plan.seed), asdict(how), terms, statistics, reward.by_rank, JUDGING])


def _held(
    renderer: Renderer, reward: Reward, plan: Plan, request: str, picks: Sequence[Pick]
) -> Ranking | None:
    shelf = renderer.sound.recipe.shelf(plan.seed)
    for pick in picks:
        if pick.holds and pick.search and entry_of(pick.search).shelf == shelf:
            found = history.recall(renderer.store, pick.search, renderer.sound.finish)
            if not found or not found.search or found.search.request != request:
                continue
            found = found.mixed_by(reward.mix)
            if (take := found.find(pick.take)) and all(map(found.media.has, (take, found.best))):
                renderer.store.watch(shelf)
                return found
    return None
