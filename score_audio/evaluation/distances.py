"""Fréchet distance and inception score, from a network's outputs for two sets of clips."""

import numpy as np
import scipy.special
from numpy.typing import NDArray

SPLITS = 10

Rows = NDArray[np.floating]


def frechet_distance(first: Rows, second: Rows) -> float:
    """Between Gaussians fitted to two sets of embeddings, with sample covariances."""
    sets = [rows.astype(np.float64) for rows in (first, second)]
    shift = sets[0].mean(0) - sets[1].mean(0)
    # With covariances AᵀA and BᵀB, the trace of their product's root is the nuclear norm of ABᵀ.
    # QR keeps A and B no larger than the covariances, however many clips there are.
    scaled = [(rows - rows.mean(0)) / np.sqrt(len(rows) - 1) for rows in sets]
    a, b = (np.asarray(np.linalg.qr(rows, "r")) for rows in scaled)
    spread = np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")
    return float(shift @ shift + spread)


def inception_score(logits: Rows) -> float:
    """With audioldm_eval's shuffle and splits."""
    shuffled = logits[np.random.RandomState(2020).permutation(len(logits))].astype(np.float64)
    edges = [split * len(logits) // SPLITS for split in range(1, SPLITS)]
    parts = np.split(scipy.special.softmax(shuffled, 1), edges)
    return float(
        np.mean([np.exp(scipy.special.rel_entr(p, p.mean(0)).sum(1).mean()) for p in parts])
    )
