"""The panel on its own, in a blank page of the host's, showing made-up scores."""

import numpy as np

from score_audio.rewards.composite import composite, single, standardize
from score_audio.rewards.jury import Verdict
from score_audio.takes.ranking import Judged, rank

from .toys import FormulaJudge

MOUNT = """async ([result, size]) => {
  const [{Panel}, {Player}] = await Promise.all(
    ["panel", "player"].map((name) => import(`/extensions/SCORE/${name}.js`)));
  const style = document.createElement("link");
  Object.assign(style, {rel: "stylesheet", href: "/extensions/SCORE/panel.css"});
  await new Promise((loaded) => document.head.append(Object.assign(style, {onload: loaded})));
  window.alphas = {};
  window.desk = {
    result,
    stars: new Set(),
    told: {text: ""},
    server: {audioUrl: () => ""},
    ear: {applied: () => desk.result, thumbOf: () => 0, said: {}},
    poll() {},
    fail() {},
    alpha: (name, ran) => alphas[name] ?? ran,
    setAlpha: (name, alpha) => (alphas[name] = alpha),
    variationsFrom: () => [],
  };
  window.panel = new Panel(desk, new Player());
  document.body.style = `margin: 0; background: #353535; width: ${size[0]}px; height: ${size[1]}px`;
  document.body.replaceChildren(panel.element);
  window.orderAt = (moved) => {
    Object.assign(alphas, moved);
    panel.refresh();
    return panel.parts.list.order.map((take) => take.number);
  };
  panel.refresh();
}"""


def chain(axes, alphas, by_rank=False):
    """One reward per axis, mixed by the sliders "a" and "b"."""
    reward, *others = (standardize(single(FormulaJudge(axis, None))) for axis in axes)
    reward.terms[0].judge.embeds = True
    for other, slider in zip(others, "ab", strict=False):
        reward = composite(reward, other, alphas[slider], by_rank, slider)
    return reward


def made_up_verdicts(count, seed=0):
    """Coarse scores, so that there are ties, one silent take, some hum, and two kinds of sound."""
    rng = np.random.default_rng(seed)
    scales = {"clap": (0.5, 0.1, 2), "pq": (6, 0.8, 1), "ce": (4, 0.5, 1)}
    rows = [
        {
            f"toy {axis}": {axis: round(rng.normal(mean, std), digits)}
            for axis, (mean, std, digits) in scales.items()
        }
        for _ in range(count)
    ]
    return [
        Judged(
            f"take {count - n}",
            0,
            Verdict(
                "silent" if n == 2 else None,
                row,
                {"hum": 1.0} if n % 7 == 5 else {},
                {"toy clap": np.eye(2, dtype=np.float16)[int(n % 3 == 0)]},
            ),
        )
        for n, row in enumerate(rows)
    ]


def made_up_result(verdicts, reward):
    takes = [
        {
            **{
                name: getattr(take, name)
                for name in ("id", "number", "round", "rejection", "scores", "parts", "flaws")
            },
            "family": str(take.family),
            "weakMatch": take.weak_match,
            "seconds": 2,
            "name": "",
            "waveform": [(take.number * x) % 100 for x in range(64)],
        }
        for take in sorted(rank(verdicts, reward, sift=True), key=lambda take: take.number)
    ]
    terms = [
        {"label": t.axis, "shares": [share._asdict() for share in t.shares]} for t in reward.terms
    ]
    result = {"prompt": "made up", "search": "0-0", "method": None, "remarks": [], "edit": None}
    result |= {"whole": True, "moreLike": [], "finished": True, "matchers": reward.mix.matchers}
    return result | {"byRank": reward.by_rank, "terms": terms, "takes": takes}


def mount(page, comfy, verdicts, reward, size=(760, 520)):
    page.goto(f"{comfy.url}/extensions/SCORE/panel.css")
    page.evaluate(MOUNT, [made_up_result(verdicts, reward), size])
