"""What a search method works on: it adds rounds of takes, and asks which are best."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import cast

from ..audio.clip import Clip
from ..rewards.composite import Reward, best_first
from ..rewards.judge import Brief
from ..rewards.jury import Jury, Subject, averaged
from ..runtime.devices import Progress
from ..runtime.entries import AUDIO
from ..settings import Plan
from ..takes.ranking import Judged, rank
from ..takes.take import EARLIER_RUN, Scored, TakeId, founders
from .rendering import Renderer

DELAYS = (0.0067, 0.0133)  # thirds of a frame of Audiobox's


class Pool:
    def __init__(
        self,
        renderer: Renderer,
        reward: Reward,
        plan: Plan,
        after_group: Callable[["Pool"], None] = lambda _: None,
    ) -> None:
        self.sound, self.reward, self.plan = renderer.sound, reward, plan
        reward.check(self.sound.recipe.prompt, plan.matched)
        self.media = renderer.media(plan.seed)
        self.calls = 0  # of the denoiser, from a cold start
        self.calls_of_a_founder = 0
        self._renderer, self._after_group = renderer, after_group
        self._jury = Jury(reward.judges, plan.matched, renderer.store)
        self._round, self._coming = -1, list[TakeId]()
        self._judged: dict[TakeId, Judged] = {}

    def founders(self, count: int) -> list[TakeId]:
        return founders(self.plan.seed, count)

    def add(
        self, takes: Sequence[TakeId], keep: Sequence[int] = (), round_: int | None = None
    ) -> None:
        """Finish and judge a round of takes, which may later fork at the steps `keep`.

        They go a batch at a time, so that there is soon something to hear. Later groups grow,
        because on a small GPU the models take turns for each.
        """
        self._round, self._coming = self._round + 1 if round_ is None else round_, list(takes)
        batch, done = self._renderer.batch_size(self.plan.batch_size), 0
        while group := takes[done : done + max(1, len(self._judged) // batch // 4) * batch]:
            progress = _within(self._renderer.runtime.progress, done, len(group), len(takes))
            self._judge(group, self._round, keep, progress)
            done += len(group)
            self._after_group(self)

    def best(self, count: int) -> list[TakeId]:
        """By reward, with whole one-shots first, even if they are all of one family."""
        made = sorted((t for t in self.ranked() if not t.rejection), key=lambda t: t.number)
        order = best_first([cast(float, take.reward) for take in made])
        order.sort(key=lambda index: made[index].is_cut_off)
        return [cast(TakeId, made[index].id) for index in order[:count]]

    def judge_again(self, takes: Sequence[TakeId]) -> None:
        """Average their scores with those of delayed copies, which takes out most of the luck."""
        copies = [self._subject(t, self._judged[t].checksum, d) for t in takes for d in DELAYS]
        verdicts = filter(None, self._jury.judge(copies))
        for take in takes:
            first = self._judged[take]
            verdict = averaged([first.verdict, *islice(verdicts, len(DELAYS))])
            self._judged[take] = first._replace(verdict=verdict)

    def ranked(self) -> list[Scored]:
        return rank(list(self._judged.values()), self.reward)

    @property
    def has_usable(self) -> bool:
        return any(not judged.verdict.rejection for judged in self._judged.values())

    @property
    def spent(self) -> float:
        """The share of the budget, which is counted in founders."""
        return min(1, self.calls / max(1, self.calls_of_a_founder * self.plan.budget))

    @property
    def is_all_stored(self) -> bool:
        return all(self.media.store.has(self.media.key(take, AUDIO)) for take in self._judged)

    def carry_over(self, takes: Sequence[TakeId]) -> None:
        """Add takes of earlier searches, outside the budget and the statistics."""
        self._judge([take for take in takes if take not in self._judged], EARLIER_RUN)

    def judge_denoised(self) -> None:
        """After an interruption: add those of the last round that need no more denoising."""
        left = [take for take in self._coming if take not in self._judged]
        self._judge(list(filter(self._renderer.is_denoised, left)), self._round)

    def _judge(
        self,
        takes: Sequence[TakeId],
        round_: int,
        keep: Sequence[int] = (),
        progress: Progress | None = None,
    ) -> None:
        rendered = self._renderer.render(takes, keep, self.plan.batch_size, progress)
        subjects = list(map(self._subject, takes, (made.checksum for made in rendered)))
        verdicts = self._jury.judge(subjects, progress)
        for take, made, verdict in zip(takes, rendered, verdicts, strict=True):
            assert verdict  # a take's audio is read, or raises
            self._judged[take] = Judged(take, round_, verdict, made.checksum)
            self.calls += 0 if round_ == EARLIER_RUN else made.calls
            if take.parent is None:
                self.calls_of_a_founder = made.calls

    def _subject(self, take: TakeId, checksum: int, delay: float = 0) -> Subject:
        brief = Brief(self.sound.recipe.prompt, self.sound.recipe.avoid)

        def read() -> Clip:
            return self.sound.finish.judged(self.media.clip(take, checksum))

        return Subject(self.media.shelf, str(take), brief, read, checksum, delay)


def _within(progress: Progress, before: int, count: int, total: int) -> Progress:
    """Reports on `count` takes as progress through a round of `total`."""

    def report(stage: str, done: int, of: int) -> None:
        progress(stage, done + of * before // count, of * total // count)

    return report
