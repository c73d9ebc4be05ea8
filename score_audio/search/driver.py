"""Run a search: spend its budget, keep it in the store as it grows, and tell whoever listens."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from ..diffusion.recipe import Recipe
from ..rewards.composite import Reward
from ..rewards.jury import JUDGING
from ..runtime.keys import digest
from ..settings import Plan
from ..takes import history
from ..takes.picks import Pick
from ..takes.ranking import Ranking, Search
from ..takes.take import TakeId
from .methods import METHODS, UNSTEERED
from .pool import Pool
from .rendering import Renderer

_OTHER_WEIGHTS = (
    "These takes were made with another precision or other model files, and are held by your "
    "pick. Clear it to make new ones."
)

Listener = Callable[[Ranking], None]  # given all the takes so far, as more are judged


def search(
    renderer: Renderer,
    reward: Reward,
    plan: Plan,
    picks: Sequence[Pick] = (),
    on_takes: Listener | None = None,
) -> Ranking:
    """Rank every take that the plan finishes, and the picked takes of this sound.

    A pick that holds its search gets that back from the store instead, whatever α is now.
    """
    recipe, store = renderer.sound.recipe, renderer.store
    request, calls_before = _request(recipe, reward, plan), renderer.denoiser_calls
    if held := _held(renderer, reward, plan, request, picks):
        return held
    steering = [] if plan.method in UNSTEERED else [term.weight for term in reward.terms]
    key = history.search_key(recipe.shelf(plan.seed), digest([request, steering]))

    def ranking(pool: Pool, finished: bool) -> Ranking:
        calls = pool.calls, renderer.denoiser_calls - calls_before
        found = Search(key, request, recipe, plan, *calls, finished)
        result = Ranking(pool.ranked(), reward.mix, recipe.prompt, plan.matched, pool.media, found)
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
    own = (pick for pick in picks if pick.fits(recipe.key(plan.seed), pool.media))
    pool.carry_over(list({pick.take: TakeId.parse(pick.take) for pick in own}.values()))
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
    recipe = renderer.sound.recipe
    picked = {pick.take for pick in picks if pick.sound == recipe.key(plan.seed)}
    for key in (pick.search for pick in picks if pick.holds and pick.search):
        found = history.recall(renderer.store, key, renderer.sound.finish)
        if not found or not found.search or found.search.request != request:
            continue
        is_current = found.search.recipe.shelf(plan.seed) == recipe.shelf(plan.seed)
        # An edit's takes fit only the very recording that they were made for.
        if picked <= {str(take.id) for take in found.usable} and (is_current or not recipe.edit):
            found = found.mixed_by(reward.mix)
            return found if is_current else found.noting(_OTHER_WEIGHTS)
    return None
