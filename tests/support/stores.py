"""Toy searches that fill a store."""

from score_audio.search.driver import search
from score_audio.settings import Plan

from .toys import mixed, toy_judges, toy_sound

SIZE = 10_000  # of a toy take, so that its latent and audio are files
TAKE_BYTES = 8 * SIZE
REFINE = Plan("refine", 6, matched=False, batch_size=2)
FOUR = Plan("best-of-n", 4, matched=False)


def run(store, plan=REFINE, on_takes=None, **sound):
    """With a new sound and new judges, as after a restart. Gives the takes, calls and scorings."""
    renderer, judges = toy_sound(store=store, size=SIZE, **sound), toy_judges()
    takes = search(renderer, mixed(judges), plan, on_takes=on_takes)
    return takes, renderer.source.calls, judges[0].scored + judges[1].scored
