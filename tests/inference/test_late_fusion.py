import json

import numpy as np
import pytest
import scipy.optimize

import pivit_jax
from pivit_jax.cli import main
from pivit_jax.inference.evaluate import predictions
from pivit_jax.inference.late_fusion import fuse, likeliest_shares
from pivit_jax.tasks.loading import load_model
from pivit_jax.training.metrics import Predictions


def guesses(labels, skill, rng):
    scores = np.exp(rng.standard_normal((len(labels), 3)) + skill * np.eye(3)[labels])
    return Predictions(scores / scores.sum(1, keepdims=True), labels, ("a", "b", "c"))


def test_the_shares_are_the_peak_of_the_likelihood():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    each = [guesses(labels, skill, rng) for skill in (1.0, 0.7)]
    good, worse = (one.scores[np.arange(200), labels] for one in each)

    def surprise(share):
        return -np.log(share * good + (1 - share) * worse).sum() - np.log(share * (1 - share))

    peak = scipy.optimize.minimize_scalar(surprise, bounds=(0, 1)).x
    np.testing.assert_allclose(likeliest_shares(each), [peak, 1 - peak], atol=1e-4)
    assert likeliest_shares([*each, guesses(labels, -1, rng)])[2] < 0.02


def test_classes_are_fused_by_name():
    one = guesses(np.array([0, 1, 2, 2]), 1, np.random.default_rng(0))
    shuffled = Predictions(one.scores[:, [1, 2, 0]], np.array([2, 0, 1, 1]), ("b", "c", "a"))
    np.testing.assert_allclose(fuse([one, shuffled], np.array([0.3, 0.7])).scores, one.scores)
    np.testing.assert_array_equal(shuffled.in_order(one.class_names).labels, one.labels)


def test_evaluate_fits_its_weights_on_validation_unless_given(
    tiny_teacher, tiny_pivit, figures, capsys, refusal
):
    models = [tiny_teacher, tiny_pivit]
    on_validation = [
        predictions(load_model(run), figures, figures.protocol(), "validation") for run in models
    ]
    fitted = pivit_jax.evaluate(models, figures.path)["weights"]
    assert fitted == likeliest_shares(on_validation).tolist() != [0.5, 0.5]

    words = ["evaluate", *map(str, models), "--data", str(figures.path), "--json", "--weights"]
    assert main([*words, "2", "0"]) == 0
    assert json.loads(capsys.readouterr().out) == pivit_jax.evaluate(tiny_teacher, figures.path) | {
        "weights": [1, 0]
    }
    assert "must be 2 numbers" in refusal(*words, 1)


def test_a_model_that_trained_on_the_validation_samples_gets_equal_weight(tiny_teacher, figures, capsys):
    result = pivit_jax.evaluate([tiny_teacher] * 2, figures.path, settings={"data.train_split": "trainval"})
    assert result["weights"] == pytest.approx([0.5, 0.5])
    assert "fusing with equal weights" in capsys.readouterr().err
