"""Mixes several models' probabilities, with shares that can be fitted on held-out samples."""

from collections.abc import Sequence

import numpy as np

from pivit_jax.errors import UserError
from pivit_jax.training.metrics import Predictions

ITERATIONS = 500
PRIOR_SAMPLES = 1.0  # credited to each model, so that a small split cannot rule one out


def fuse(each: Sequence[Predictions], shares: np.ndarray) -> Predictions:
    """The weighted mean probabilities. For each sample, only the models that could score it count."""
    first = each[0]
    total = np.tensordot(shares, [one.in_order(first.class_names).scores for one in each], 1)
    return Predictions(
        total / np.maximum(total.sum(1, keepdims=True), 1e-30), first.labels, first.class_names
    )


def likeliest_shares(each: Sequence[Predictions]) -> np.ndarray:
    """(models,) shares under which the labels are likeliest, by expectation-maximisation.

    Unlike accuracy, the likelihood is smooth and has one peak, so a few samples cannot make it jump.
    """
    by_all = np.all([one.scored for one in each], axis=0)
    of_label = np.array([one.scores[np.arange(len(one.labels)), one.labels] for one in each], np.float64)
    of_label, shares = of_label[:, by_all] + 1e-30, np.full(len(each), 1 / len(each))
    for _ in range(ITERATIONS):
        credit = shares * (of_label / (shares @ of_label)).sum(1) + PRIOR_SAMPLES
        shares = credit / credit.sum()
    return shares


def as_shares(weights: Sequence[float], models: int) -> np.ndarray:
    values = np.array(weights, np.float64)
    if values.shape != (models,) or not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise UserError(
            f"the weights must be {models} numbers, none negative and not all zero: {list(weights)}"
        )
    return values / values.sum()
