"""Measure each way of directing a search, through the Python API and with both real judges.

What has been made or heard stays in the take store, so a run that was stopped goes on.
"""

import argparse
import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
from numpy.typing import NDArray
from scipy.stats import sem

import score_audio
from score_audio import Take, Takes, mini
from score_audio.audio.reading import read_audio

Samples = NDArray[np.floating]
RATE = 48_000
BRIEF_SOUNDS = ("a dog barking", "a clock ticking", "a person sneezing", "a baby crying")


def kinds(esc10: Path) -> list[Path]:
    return sorted(folder for folder in esc10.iterdir() if folder.is_dir())


def like(esc10: Path) -> None:
    """References from the fourth fold, in a library of the other three."""
    library = sorted(esc10.glob("*/[123]-*"))
    references = [file for kind in kinds(esc10) for file in sorted(kind.glob("4-*"))[::2]]
    for prompt in ("a sound", "an audio recording", None):
        right = [
            sum(Path(take.name).parent == file.parent for take in takes[:10])
            for file in references
            for takes in [score_audio.rank(library, prompt, like=file)]
        ]
        print(f"{prompt}: {np.mean(right):.1f} of the top ten; per reference {np.bincount(right)}")


def _mono(file: Path) -> Samples:
    return read_audio(file).mono().resampled(RATE).samples[0].numpy()


def _rain_pairs(esc10: Path, seconds: int, intrusion: int) -> Iterator[tuple[Samples, Samples]]:
    """Rain, and the same with a baby's loudest seconds at 10 dB under its RMS."""
    rng, chosen = np.random.default_rng(1), [*range(1, 32, 2), 24, 26, 28, 30]
    rains, babies = (sorted((esc10 / kind).iterdir()) for kind in ("rain", "baby_cry"))
    for index in chosen:
        rain, baby = _mono(rains[index]), _mono(babies[index])
        rain = np.resize(np.append(rain, rain[::-1]), seconds * RATE)
        length, energy = min(intrusion * RATE, len(baby)), np.append(0, np.cumsum(baby**2.0))
        start = (energy[length:] - energy[:-length]).argmax()
        cry, at, mixed = (
            baby[start : start + length],
            rng.integers(len(rain) - length + 1),
            rain.copy(),
        )
        mixed[at : at + length] += cry * rain.std() / cry.std() * 10 ** (-10 / 20)
        yield rain, mixed


def avoid(esc10: Path) -> None:
    for seconds, intrusion in ((5, 5), (30, 2), (30, 1)):
        folder = Path(tempfile.gettempdir(), f"score-rain-{seconds}")
        folder.mkdir(exist_ok=True)
        pairs = []
        for n, pair in enumerate(_rain_pairs(esc10, seconds, intrusion)):
            pairs.append([folder / f"{n}.wav", folder / f"{n} with {intrusion} s.wav"])
            for path, samples in zip(pairs[-1], pair, strict=True):
                if not path.exists():
                    soundfile.write(path, samples, RATE, "FLOAT")
        for text in ("a baby crying", "baby", ""):
            alone = (score_audio.rank(pair, "rain falling", avoid=text).best for pair in pairs)
            wins = sum(best.name == str(pair[0]) for best, pair in zip(alone, pairs, strict=True))
            takes = score_audio.rank(
                [p for pair in pairs for p in pair], "rain falling", avoid=text
            )
            order = [Path(take.name) for take in takes]
            clean, mixed = np.array([[order.index(file) for file in pair] for pair in pairs]).T
            print(
                f'{intrusion} s in {seconds} s, avoiding "{text}": of {len(pairs)}, the clean '
                f"one leads in {wins} alone and {(clean < mixed).sum()} among them all; any clean "
                f"one leads any other in {(clean[:, None] < mixed).mean():.0%}"
            )


def _qualities(take: Take) -> list[float]:
    """Brightness, bass, noisiness, density and spikiness."""
    hertz, _, power = scipy.signal.spectrogram(take.audio.mean(0), take.sample_rate, nperseg=1024)
    spectrum, frames = power.mean(1)[hertz < 12_000] + 1e-20, power.sum(0)
    hertz = hertz[hertz < 12_000]
    return [
        np.log(hertz @ spectrum / spectrum.sum()),
        np.log(spectrum[hertz < 250].sum() / spectrum.sum()),
        np.log(spectrum).mean() - np.log(spectrum.mean()),
        (frames > frames.max() / 100).mean(),
        np.log(frames.max() / frames.mean()),
    ]


def _listen(takes: Takes, liking: dict[str, float]) -> Takes:
    """Five times: hear the best take that is unheard, and like it if it is in the top third."""
    thumbs: dict[str, bool] = {}
    good = np.quantile(list(liking.values()), 2 / 3)
    for _ in range(5):
        name = next(take.name for take in takes if take.name not in thumbs)
        thumbs[name] = liking[name] >= good
        takes = takes.by_ear(*([n for n in thumbs if thumbs[n] == side] for side in (True, False)))
    return takes


def ear(esc10: Path) -> None:
    """A simulated listener, whose hidden taste is a random mix of five qualities."""
    pools: dict[str, Callable[[], list[Takes]]] = {
        "recordings": lambda: [
            score_audio.rank(kind, kind.name.replace("_", " ")) for kind in kinds(esc10)
        ],
        "mini-2": lambda: [
            score_audio.generate(prompt, model="mini-2", method="best-of-n", takes=32, seed=1)
            for prompt in mini.PROMPTS
        ],
    }
    rng = np.random.default_rng(1)
    for title, pool in pools.items():
        places = []
        for takes in pool():
            table = np.array(list(map(_qualities, takes)))
            table = (table - table.mean(0)) / table.std(0).clip(1e-6)
            for taste in rng.normal(size=(30, 5)):
                liking = dict(zip((take.name for take in takes), table @ taste, strict=True))
                favourite = max(liking, key=liking.__getitem__)
                orders = takes, _listen(takes, liking)
                places.append([[t.name for t in order].index(favourite) + 1 for order in orders])
        (before, after), medians = np.mean(places, 0), np.median(places, 0)
        print(
            f"{title}: the favourite goes from place {before:.1f} to {after:.1f}; medians {medians}"
        )


def _decibels(samples: Samples, rate: int, seconds: float) -> Samples:
    window = np.ones(round(seconds * rate))
    power = scipy.signal.fftconvolve(samples**2, window, "same").clip(1e-12)
    return 10 * np.log10(power / power.max())


def _landing(take: Take, hits: list[float]) -> tuple[float, float]:
    """The share of hits within 40 ms, and the level in dB of the 100 ms that end 40 ms before one.

    A sound starts where it first comes within 12 dB of its peak, which must be a strong one.
    """
    samples, rate = take.audio.mean(0), take.sample_rate
    level, slow = _decibels(samples, rate, 0.01), _decibels(samples, rate, 0.1)
    landed = []
    for hit in hits:
        around = level[round((hit - 0.15) * rate) : round((hit + 0.25) * rate)]
        start = (around > around.max() - 12).argmax() / rate - 0.15
        landed.append(abs(start) <= 0.04 and around.max() > -15)
    return float(np.mean(landed)), float(np.mean([slow[round((h - 0.09) * rate)] for h in hits]))


def _following(take: Take, guide: Path) -> float:
    """The correlation of their levels, down to -40 dB."""
    own, wanted = (
        take.audio.mean(0),
        read_audio(guide).mono().resampled(take.sample_rate).samples[0],
    )
    levels = [_decibels(x, take.sample_rate, 0.05).clip(-40) for x in (own, wanted.numpy())]
    return float(np.corrcoef([level[: min(map(len, levels))] for level in levels])[0, 1])


def timing(esc10: Path) -> None:
    """Each prompt gets three hits of its own, and a baby's cry to stand in for a voice."""
    rng, rows = np.random.default_rng(1), {}
    for prompt, guide in zip(mini.PROMPTS, sorted(esc10.glob("baby_cry/*"))[::3], strict=False):
        hits = np.cumsum([rng.uniform(0.2, 0.6), *rng.uniform(0.5, 1.2, 2)]).round(2).tolist()
        options = {"model": "mini-2", "method": "best-of-n", "takes": 8, "seed": 1}
        free = score_audio.generate(prompt, hits=hits, steer="none", **options)
        timed = score_audio.generate(prompt, hits=hits, **options)
        voiced = score_audio.generate(prompt, guide=guide, **options | {"takes": 2})
        usual = np.mean([take.scores["clap"] for take in free])
        refined = score_audio.generate(prompt, hits=hits, model="mini-2", seed=1)
        for title, takes in (("free", free), ("steered", timed), ("refined", refined)):
            for which, some in (("takes", takes), ("winner", takes[:1])):
                cells = [[*_landing(t, hits), t.scores["clap"] - usual] for t in some]
                rows.setdefault(f"{title} {which}", []).append(np.mean(cells, 0))
        rows.setdefault("guided", []).append([np.mean([_following(t, guide) for t in voiced])])
    is_brief = np.isin(mini.PROMPTS, BRIEF_SOUNDS)
    print("hits landed, dB before a hit, and CLAP over the mean free take; or level correlation")
    for title, cells in rows.items():
        for group, part in (("all", np.array(cells)), ("brief sounds", np.array(cells)[is_brief])):
            print(f"{title}, {group}:", part.mean(0).round(3), "±", sem(part).round(3))


def main() -> None:
    measures = {measure.__name__: measure for measure in (like, avoid, ear, timing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("esc10", type=Path, help="a folder with one subfolder for each sound")
    parser.add_argument("which", nargs="+", choices=measures)
    arguments = parser.parse_args()
    logging.getLogger("score_audio").setLevel(logging.ERROR)
    for name in arguments.which:
        measures[name](arguments.esc10.resolve())


if __name__ == "__main__":
    main()
