"""Which clips of a mixed library are what the prompt asks for."""

import numpy as np
from numpy.typing import NDArray

LEAST_MATCH = 0.2  # CLAP gives nine in ten unrelated sounds less, and nearly all right ones more
_SURELY, _SURELY_NOT = 0.85, 0.5  # of the best match
_ALIKE = 0.53  # in cosine
_EMPHASIS = 12  # so that the few best clips say what is typical


def weak_matches(scores: NDArray[np.float64], embeddings: NDArray[np.float16]) -> NDArray[np.bool_]:
    """The clips that score well under the best, and do not sound like the best ones either.

    The score alone would not do: a fire can score higher for "rain" than some real rain does.
    Embeddings of clips of one kind lie closer together than that.
    """
    if scores.max() < LEAST_MATCH:
        return np.zeros(len(scores), bool)
    shares, sounds = scores / scores.max(), embeddings.astype(np.float32)
    weights = (shares.clip(0) ** _EMPHASIS).astype(np.float32)
    is_unlike = sounds @ (weights @ sounds) / weights.sum() < _ALIKE
    return (shares < _SURELY_NOT) | ((shares < _SURELY) & is_unlike)
