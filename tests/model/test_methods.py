"""Each method against its dense formula, and against scikit-learn where the definitions agree."""

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, LogisticRegression, SGDClassifier, SGDRegressor

from tests.model import reference
from tests.model.support import (
    COMBINATIONS,
    LOSSES,
    name_of,
    new_model,
    problem,
    rows,
    trained,
    weight_matrix,
)


def textbook(loss, **spec):
    classes = {"classes": [0, 1, 2]} if loss["task"] == "multiclass" else {}
    return {"preprocess": "none", "learning_rate": 0.0625} | loss | classes | spec


def replayed(spec, dicts, labels, order):
    model, samples = new_model(**spec), rows(dicts, labels)
    model.prepare(samples)
    model.learn([samples[index] for index in order], ids=order, total=len(samples))
    return model


def epochs(count, size):
    random = np.random.default_rng(1)
    return np.concatenate([random.permutation(size) for _ in range(count)])


@pytest.mark.parametrize(
    ("spec", "weight", "bias"),
    [
        ({"optimizer": "sgd"}, 0.097502, 0.097502),
        ({"optimizer": "sgd", "l2": 0.5}, 0.095002, 0.097502),
        ({"optimizer": "momentum"}, 0.130002, 0.130002),
        ({"optimizer": "adagrad"}, 0.166910, 0.166910),
    ],
)
def test_values_worked_out_by_hand(spec, weight, bias):
    model = trained([[1], [1]], [1, 1], preprocess="none", **spec)
    assert weight_matrix(model, 1)[0] == pytest.approx([weight, bias], abs=1e-6)


@pytest.mark.parametrize("loss", LOSSES, ids=name_of)
@pytest.mark.parametrize("options", COMBINATIONS, ids=name_of)
@pytest.mark.parametrize(("density", "batch_size"), [(1.0, 1), (0.3, 1), (0.2, 4)])
def test_equals_the_dense_formula(loss, options, density, batch_size):
    matrix, dicts, labels = problem(loss["task"], density=density)
    weights = np.random.default_rng(2).uniform(0.5, 2, len(labels))
    model = trained(dicts, labels, weights, **textbook(loss, **options, batch_size=batch_size))
    expected = reference.train(model.spec, matrix, labels, weights)
    assert weight_matrix(model, 8) == pytest.approx(expected, abs=1e-7)
    scores = np.c_[matrix, np.ones(len(matrix))] @ expected.T
    assert model.predict(rows(dicts, labels)).score == pytest.approx(scores.max(axis=1), abs=1e-6)


@pytest.mark.parametrize("options", [spec for spec in COMBINATIONS if "l2" in spec], ids=name_of)
def test_catches_up_over_thousands_of_steps(options):
    matrix, dicts, labels = problem("binary", count=5_000, columns=3)
    matrix[5:-1, 0] = 0
    dicts = [{str(column): value for column, value in enumerate(row) if value} for row in matrix]
    model = trained(dicts, labels, **textbook(LOSSES[0], **options | {"l2": 0.001}))
    assert weight_matrix(model, 3) == pytest.approx(reference.train(model.spec, matrix, labels), abs=1e-8)


@pytest.mark.parametrize("loss", LOSSES, ids=name_of)
@pytest.mark.parametrize(
    "options", [{"optimizer": "sag", "l2": 0.1}, {"optimizer": "saga", "l1": 0.01, "l2": 0.1}], ids=name_of
)
@pytest.mark.parametrize("batch_size", [1, 5])
def test_sag_and_saga_equal_the_dense_formula(loss, options, batch_size):
    matrix, dicts, labels = problem(loss["task"], count=60, density=0.3)
    order = epochs(4, 60)
    model = replayed(textbook(loss, **options, batch_size=batch_size), dicts, labels, order)
    expected = reference.train(model.spec, matrix, labels, order=order)
    assert weight_matrix(model, 8) == pytest.approx(expected, abs=1e-8)


def test_sag_reaches_the_batch_optimum():
    matrix, dicts, labels = problem("binary", density=0.5)
    spec = textbook(LOSSES[0], optimizer="sag", l2=0.01, learning_rate=0.01)
    order = np.random.default_rng(0).integers(len(labels), size=100_000)
    best = LogisticRegression(C=1 / (0.01 * len(labels)), tol=1e-10, max_iter=10_000).fit(matrix, labels)
    found = weight_matrix(replayed(spec, dicts, labels, order), 8)[0]
    assert found == pytest.approx([*best.coef_[0], *best.intercept_], abs=1e-4)


def test_saga_reaches_the_elastic_net_optimum_with_its_zeros():
    matrix, dicts, labels = problem("regression", density=0.5)
    spec = textbook(LOSSES[-2], optimizer="saga", l1=0.1, l2=0.1, learning_rate=0.01)
    best = ElasticNet(alpha=0.2, l1_ratio=0.5, tol=1e-12).fit(matrix, labels)
    model = replayed(spec, dicts, labels, epochs(200, len(labels)))
    assert weight_matrix(model, 8)[0] == pytest.approx([*best.coef_, best.intercept_], abs=1e-6)
    assert 0 < model.describe()["features"]["nonzero"] == np.count_nonzero(best.coef_) < 8


@pytest.mark.parametrize(
    ("loss", "theirs"),
    [(0, "log_loss"), (1, "perceptron"), (2, "hinge"), (-2, "squared_error"), (-1, "huber")],
)
@pytest.mark.parametrize(
    ("options", "their_options"),
    [
        ({}, {"penalty": None}),
        ({"l2": 0.1}, {"penalty": "l2", "alpha": 0.1}),
        ({"l1": 0.02}, {"penalty": "l1", "alpha": 0.02}),
        ({"rate_decay": 0.3}, {"penalty": None, "learning_rate": "invscaling", "power_t": 0.3}),
        ({"average": True, "l2": 0.1}, {"penalty": "l2", "alpha": 0.1, "average": True}),
    ],
)
def test_equals_scikit_learn(loss, theirs, options, their_options):
    matrix, dicts, labels = problem(LOSSES[loss]["task"])
    model = trained(dicts, labels, **textbook(LOSSES[loss], optimizer="sgd", **options))
    settings = {"learning_rate": "constant", "eta0": 0.0625, "shuffle": False, "epsilon": 0.5} | their_options
    if loss < 0:
        peer = SGDRegressor(theirs, **settings).partial_fit(matrix, labels)
    else:
        peer = SGDClassifier(theirs, **settings).partial_fit(matrix, labels, classes=[0, 1])
    assert weight_matrix(model, 8)[0] == pytest.approx([*peer.coef_.ravel(), *peer.intercept_], abs=1e-9)


def test_class_weight_multiplies_sample_weights():
    _, dicts, labels = problem("binary")
    by_class = trained(dicts, labels, class_weight={"yes": 3})
    assert by_class.weights() == trained(dicts, labels, 1 + 2 * labels).weights()


@pytest.mark.parametrize("optimizer", ["auto", "sgd", "adagrad", "ftrl"])
def test_l1_gives_true_zeros_and_keeps_the_signal(optimizer):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(4_000, 30))
    l1 = 50 if optimizer == "ftrl" else 0.1
    model = trained(matrix.tolist(), (matrix[:, 0] > 0) * 1, optimizer=optimizer, l1=l1, preprocess="none")
    weights = weight_matrix(model, 30)[0, :-1]
    assert weights[0] > 0.5
    assert model.describe()["features"]["nonzero"] == np.count_nonzero(weights) < 15


def test_a_perceptron_reports_its_mistakes_radius_and_margins():
    matrix, dicts, labels = problem("binary", count=80)
    weights, margins = np.zeros(9), []
    for row, sign in zip(np.c_[matrix, np.ones(80)], 2 * labels - 1, strict=True):
        margins.append(sign * weights @ row)
        weights += 0.1 * sign * row * (margins[-1] <= 0)
    shown = trained(dicts, labels, loss="perceptron", preprocess="none").describe()["perceptron"]
    assert shown["mistakes"] == sum(margin <= 0 for margin in margins)
    assert shown["radius"] == pytest.approx(np.linalg.norm(matrix, axis=1).max())
    assert shown["margins"]["median"] == pytest.approx(np.median(margins))
    assert shown["margins"]["geometric_min"] == pytest.approx(min(margins) / np.linalg.norm(weights[:-1]))
