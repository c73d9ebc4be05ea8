"""Search methods on trial. Each fills a pool, and returns what it spent that its takes do not show."""

from dataclasses import replace

import torch
from torch import Tensor

from score_audio.diffusion import keyed_noise
from score_audio.ezaudio.source import EzAudioSource
from score_audio.loudness import matching_gain
from score_audio.pool import Pool
from score_audio.search import evosearch, fork_steps
from score_audio.settings import Evolution
from score_audio.sound import Sound

JUDGING = 0.02


def price(pool: Pool, fork: int) -> float:
    return 1 - fork / pool.sound.steps + JUDGING


def evo(*levels: float):
    def method(pool: Pool) -> None:
        pool.plan = replace(pool.plan, evolution=Evolution(levels=levels))
        evosearch(pool)

    return method


def breed(pool: Pool, fork: int, count: int, elites: int, families: bool = False) -> None:
    parents, made = pool.best(elites), {t for takes in pool.rounds for t in takes}
    if families:
        leaders = {}
        for take in pool.best(4096):
            leaders.setdefault(str(take).split("/")[0], take)
        parents = list(leaders.values())[:elites]
    children = []
    for n in range(count):
        parent, index = parents[n % len(parents)], 0
        while parent.child(fork, index) in made:
            index += 1
        children.append(parent.child(fork, index))
        made.add(children[-1])
    pool.add(children)


def ladder(share: float, levels: list[float], elites: list[int], families: bool = False):
    def method(pool: Pool) -> None:
        founders = round(share * pool.plan.budget)
        pool.add(pool.founders(founders))
        left = pool.plan.budget - founders
        forks = [fork_steps(pool.sound.source.signal, [level])[0] for level in levels]
        for n, fork in enumerate(forks):
            count = int(left / sum(price(pool, f) for f in forks[n:]))
            left -= count * price(pool, fork)
            breed(pool, fork, count, elites[n], families)

    return method


def adaptive(pool: Pool) -> None:
    """Each round goes to the level whose children have gained most for their price."""
    pool.add(pool.founders(pool.plan.budget // 2))
    left = pool.plan.budget / 2
    forks = fork_steps(pool.sound.source.signal, [0.56, 0.75, 0.86, 0.94])
    gains: dict[int, list[float]] = {fork: [] for fork in forks}

    def promise(fork: int) -> float:
        return (sum(gains[fork]) + 0.3) / (len(gains[fork]) + 1) / price(pool, fork)

    while affordable := [fork for fork in forks if 4 * price(pool, fork) <= left]:
        fork = max(affordable, key=lambda fork: (not gains[fork], promise(fork)))
        breed(pool, fork, 4, 2)
        left -= 4 * price(pool, fork)
        reward = {take.id: take.reward for take in pool.takes().usable}
        gains[fork] += [max(0, reward.get(t, -9) - reward[t.parent]) for t in pool.rounds[-1]]


def prune(pool: Pool) -> tuple[float, int]:
    """Take 22 founders to level 0.5, and finish the 9 whose previews CLAP likes best."""
    sound, started = pool.sound, pool.founders(22)
    (step,) = fork_steps(sound.source.signal, [0.5])
    states = sound._states(started, step)
    clips = [c.scaled(matching_gain(c)) for c in sound.decode([states[t].clean for t in started])]
    scores = pool.reward.judges[0].score(clips, [sound.source.prompt] * len(clips))
    liked = dict(zip(started, (score["clap"] for score in scores), strict=True))
    pool.add(sorted(started, key=lambda take: -liked[take])[:9])
    return 13 * step / sound.steps, 22


def partly_guided(pool: Pool) -> tuple[float, int]:
    """Best-of-N with guidance only below level 0.5, and more takes for the saving."""
    whole = pool.sound.source
    (step,) = fork_steps(whole.signal, [0.5])
    arguments = whole.sampling, whole.prompt, ""
    plain = EzAudioSource(whole.model, whole.encoded[:1], *arguments)

    class Partly(EzAudioSource):
        def advance(self, x, steps, noise, after_step):
            x, _ = whole.advance(x, range(step), noise, after_step)
            return plain.advance(x, range(step, steps.stop), noise, after_step)

    share = (1 + step / pool.sound.steps) / 2
    count = int(pool.plan.budget * (1 + JUDGING) / (share + JUDGING))
    pool.sound = Sound(Partly(whole.model, whole.encoded, *arguments), pool.sound.runtime)
    pool.add(pool.founders(count))
    return count * (share - 1), 0
