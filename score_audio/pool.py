"""The finished takes of one search, round by round."""

from collections.abc import Iterator, Sequence

from .audio import Clip
from .composite import Reward
from .jury import Entry, Verdict
from .settings import Plan
from .sound import Sound
from .takes import EARLIER_RUN, Take, TakeId, Takes, founders, rank

Judged = list[tuple[TakeId, int, Verdict]]


class Pool:
    def __init__(self, sound: Sound, reward: Reward, plan: Plan) -> None:
        reward.check(sound.source.prompt, plan.matched)
        self.sound, self.reward, self.plan = sound, reward, plan
        self.rounds: list[list[TakeId]] = []
        self._judged: Judged = []
        self._calls_made = 0

    def founders(self, count: int) -> list[TakeId]:
        return founders(self.plan.seed, count)

    def add(self, takes: Sequence[TakeId], keep: Sequence[int] = ()) -> None:
        """Finish and judge a round of takes, which may later fork at the steps `keep`."""
        self._judged += self._judge(takes, len(self.rounds), keep)
        self.rounds.append(list(takes))

    def best(self, count: int) -> list[TakeId]:
        ranked = rank(self._judged, self.reward)[:count]
        return [self._judged[take.number - 1][0] for take in ranked if not take.rejection]

    def takes(self, guests: Sequence[TakeId] = ()) -> Takes:
        judged = self._judged + self._judge(guests, EARLIER_RUN)

        def decoded(take: Take) -> Clip:
            return self.sound.clip(judged[take.number - 1][0])

        return Takes(
            ranked=rank(judged, self.reward),
            reward=self.reward,
            prompt=self.sound.source.prompt,
            matched=self.plan.matched,
            audio=lambda take: self.sound.source.deliver(decoded(take), self.plan.matched),
            preview=lambda take: self.sound.source.preview(decoded(take)),
            spliced=lambda take: self.sound.source.spliced(decoded(take), self.plan.matched),
            origin=self.sound.id,
            recipe=self.sound.source.recipe,
            plan=self.plan,
            nfe=sum(self.sound.cost(take) for take, _, _ in self._judged),
            nfe_done=self._calls_made,
            including=self.including,
        )

    def including(self, take: TakeId) -> Takes:
        """With a take from another search of the same sound, if this one did not make it."""
        return self.takes(guests=[] if any(take in takes for takes in self.rounds) else [take])

    def _judge(self, takes: Sequence[TakeId], round_: int, keep: Sequence[int] = ()) -> Judged:
        def load(missing: list[TakeId]) -> Iterator[Entry]:
            for take, clip in self.sound.clips(missing, keep, self.plan.batch_size):
                yield Entry(take, clip, self.sound.source.prompt)

        calls_before = self.sound.denoiser_calls
        verdicts = self.sound.jury.judge(takes, load, self.reward.judges, self.plan.matched)
        self._calls_made += self.sound.denoiser_calls - calls_before
        return [(take, round_, verdict) for take, verdict in verdicts.items()]
