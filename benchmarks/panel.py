"""How long the audition panel takes to re-rank and repaint when α moves, and as takes arrive."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import panels
from support.browser import start_browser
from support.comfy import start_comfy

# A message posted from an animation frame arrives once that frame has been laid out and painted.
MOVES = """async ([positions, arrivals]) => {
  const times = [];
  for (const position of positions) {
    await new Promise(requestAnimationFrame);
    const start = performance.now();
    if (arrivals.length) desk.result = JSON.parse(arrivals.shift());
    alphas.a = position / 100;
    panel.refresh();
    const channel = new MessageChannel();
    await new Promise((done) => {
      channel.port1.onmessage = done;
      channel.port2.postMessage(0);
    });
    times.push(performance.now() - start);
  }
  return times;
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--takes", type=int, default=256)
    verdicts = panels.made_up_verdicts(parser.parse_args().takes)
    with (
        tempfile.TemporaryDirectory() as base,
        start_comfy(Path(base)) as comfy,
        start_browser() as browser,
    ):
        page = browser.new_page()
        for axes in (["clap", "pq"], ["clap", "pq", "ce"]):
            reward = panels.chain(axes, {"a": 0.5, "b": 0.5})
            panels.mount(page, comfy, verdicts, reward)
            growing = range(max(4, len(verdicts) - 100), len(verdicts) + 1)
            arrivals = [json.dumps(panels.made_up_result(verdicts[:n], reward)) for n in growing]
            moves = {
                "drag": [list(range(101)), []],
                "jump": [[0, 100] * 50, []],
                "drag, with a new take in every frame": [list(range(101)), arrivals],
            }
            for name, move in moves.items():
                times = page.evaluate(MOVES, move)
                median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
                print(f"{len(axes)} rewards, {name}: {median:.1f} ms, 95% under {slow:.1f} ms")


if __name__ == "__main__":
    main()
