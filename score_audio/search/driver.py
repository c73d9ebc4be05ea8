"""Run a search: spend its budget, keep it in the store as it grows, and tell whoever listens."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

from ..diffusion.recipe import Recipe
from ..directions import MAX_MORE
from ..errors import ScoreError
from ..rewards.composite import Reward
from ..rewards.jury import JUDGING
from ..runtime.keys import digest
from ..settings import Plan
from ..takes import history
from ..takes.keys import entry_of, search_key
from ..takes.picks import Pick
from ..takes.ranking import Ranking, Search
from ..takes.take import TakeId
from .methods import METHODS, UNSTEERED, breed
from .pool import Pool
from .rendering import Renderer

Listener = Callable[[Ranking], None]  # given all the takes so far, as more are judged


class More(NamedTuple):
    """What a listener has asked more of."""

    like: Sequence[str] = ()  # takes by name or number, in order; others' are passed over
    holds: Sequence[str] = ()  # the keys of searches that a new α is not to replace


def search(
    renderer: Renderer,
    reward: Reward,
    plan: Plan,
    picks: Sequence[Pick] = (),
    on_takes: Listener | None = None,
    more: More = More(),  # noqa: B008
) -> Ranking:
    """Rank every take that the plan finishes, and any pick of this sound that is not stored.

    A search that is held comes back from the store instead, whatever α is now.
    """
    if len(more.like) > MAX_MORE:
        raise ScoreError(f"Ask for more at most {MAX_MORE} times in one search.")
    request = _request(renderer.sound.recipe, reward, plan)
    holding = [(pick.search, pick.take) for pick in picks if pick.holds and pick.search]
    held = _held(renderer, reward, plan, request, holding + [(key, None) for key in more.holds])
    if held is None:
        return _Run(renderer, reward, plan, request, on_takes).finish(picks, more.like)
    assert held.search
    if held.search.more_like[: len(more.like)] != tuple(more.like):
        steering = reward.weighed_as(held.mix)  # so that the same takes come again
        held = _Run(renderer, steering, plan, request, on_takes).finish(picks, more.like)
        assert held.search
        held = replace(held, search=replace(held.search, recalled=steering != reward))
    return held.mixed_by(reward.mix)


class _Run:
    def __init__(
        self,
        renderer: Renderer,
        reward: Reward,
        plan: Plan,
        request: str,
        on_takes: Listener | None,
    ) -> None:
        self.renderer, self.reward, self.plan = renderer, reward, plan
        self.request, self.on_takes = request, on_takes
        self.recipe, self.store = renderer.sound.recipe, renderer.store
        self.shelf, self.calls_before = self.recipe.shelf(plan.seed), renderer.denoiser_calls
        steering = [] if plan.method in UNSTEERED else [term.weight for term in reward.terms]
        self.key = search_key(self.shelf, digest([request, steering]))
        self.bred: list[str] = []

    def finish(self, picks: Sequence[Pick], more_like: Sequence[str]) -> Ranking:
        with self.store.running(self.shelf):
            pool = self._spend(more_like)
            if not pool.is_all_stored:  # the store was cleared meanwhile
                pool = self._spend(more_like)
        own = [pick for pick in picks if pick.sound == self.recipe.key(self.plan.seed)]
        finish = self.renderer.sound.finish
        unstored = {pick.take for pick in own if not pick.recall(self.store, finish)}
        pool.carry_over([TakeId.parse(name) for name in sorted(unstored)])
        self.store.watch(self.shelf)
        return self._saved(pool, finished=True)

    def _spend(self, more_like: Sequence[str]) -> Pool:
        pool, self.bred = Pool(self.renderer, self.reward, self.plan, self._report), []
        try:
            METHODS[self.plan.method](pool)
            for name in more_like:
                if parent := self._saved(pool, finished=True).called(name):
                    self.bred.append(own := str(parent.id))
                    breed(pool, TakeId.parse(own), self.bred.count(own) - 1)
        except KeyboardInterrupt:
            if self.on_takes:  # a second Ctrl+C ends this too
                pool.judge_denoised()
                self._report(pool)
            raise
        return pool

    def _report(self, pool: Pool) -> None:
        if pool.has_usable:
            so_far = self._saved(pool, finished=False)
            if self.on_takes:
                self.on_takes(so_far)

    def _saved(self, pool: Pool, finished: bool) -> Ranking:
        """A search that has grown has a key of its own, so that no key ever loses takes."""
        calls = pool.calls, self.renderer.denoiser_calls - self.calls_before
        found = Search(self.request, self.recipe, self.plan, *calls, finished)
        found = replace(found, spent=1 if finished else pool.spent)
        key = self.key
        if self.bred:
            found = replace(found, grown_from=key, more_like=tuple(self.bred))
            key = search_key(self.shelf, digest([key, self.bred]))
        about = self.reward.mix, self.recipe.prompt, self.plan.matched
        history.save(self.store, result := Ranking(pool.ranked(), *about, pool.media, found, key))
        return replace(result, store_remark=self.store.remark)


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
    renderer: Renderer,
    reward: Reward,
    plan: Plan,
    request: str,
    holding: Sequence[tuple[str, str | None]],
) -> Ranking | None:
    """The first of these searches that fits, and still has its winner and that picked take."""
    shelf = renderer.sound.recipe.shelf(plan.seed)
    for key, picked in holding:
        if entry_of(key).shelf == shelf:
            found = history.recall(renderer.store, key, renderer.sound.finish)
            if not found or not found.search or found.search.request != request:
                continue
            best = found.mixed_by(reward.mix).best
            if (take := found.find(picked) if picked else best) and all(
                map(found.media.has, (take, best))
            ):
                renderer.store.watch(shelf)
                return found
    return None
