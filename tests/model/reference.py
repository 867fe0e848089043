"""The documented formulas in dense NumPy: every weight moves at every step, and nothing is lazy."""

import numpy as np
from scipy.special import expit, softmax


def slopes(spec, scores, label):
    if spec.task == "regression":
        return (scores - label).clip(-(spec.huber_delta or np.inf), spec.huber_delta or np.inf)
    if spec.loss == "logistic":
        return (
            expit(scores) - label if spec.task == "binary" else softmax(scores) - np.eye(len(scores))[label]
        )
    bar = 1 if spec.loss == "hinge" else 0
    if spec.task == "binary":
        sign = 2 * label - 1
        return -sign * (sign * scores <= bar) * 1.0
    rival = np.argmax(np.where(np.arange(len(scores)) == label, -np.inf, scores))
    unit = np.eye(len(scores))
    return (unit[rival] - unit[label]) * (scores[label] - scores[rival] <= bar)


def cumulative_l1(weights, due, paid):
    moved = np.where(
        weights > 0, np.maximum(0, weights - (due + paid)), np.minimum(0, weights + (due - paid))
    )
    moved[weights == 0] = 0
    return moved, paid + moved - weights


def shrink(values, amount):
    return np.sign(values) * np.maximum(np.abs(values) - amount, 0)


def train(spec, matrix, labels, sample_weights=None, order=None):
    """The served weights, classes by columns with the bias last. `order` lists the rows to visit."""
    matrix = np.c_[matrix, np.ones(len(matrix))]
    shape = (len(spec.classes) if spec.task == "multiclass" else 1, matrix.shape[1])
    w, velocity, squares, z, due, paid, total, mean = (np.zeros(shape) for _ in range(8))
    memory = np.zeros((len(matrix), shape[0]))
    penalized = np.r_[np.ones(shape[1] - 1), 0]
    l1, l2 = spec.l1 * penalized, spec.l2 * penalized
    order = np.arange(len(matrix)) if order is None else order
    sample_weights = np.ones(len(matrix)) if sample_weights is None else sample_weights
    batches = order[: len(order) // spec.batch_size * spec.batch_size].reshape(-1, spec.batch_size)
    for step, batch in enumerate(batches):
        rate = spec.learning_rate / (1 + step) ** spec.rate_decay
        d = np.array([slopes(spec, w @ matrix[i], labels[i]) * sample_weights[i] for i in batch])
        g, present = d.T @ matrix[batch] / len(batch), matrix[batch].any(axis=0)
        if spec.optimizer == "sgd":
            kept = 1 - rate * l2
            due, paid = due * kept + rate * l1, paid * kept
            w, paid = cumulative_l1(w - rate * (g + l2 * w), due, paid)
        elif spec.optimizer == "momentum":
            velocity = spec.momentum * velocity - rate * (g + l2 * w)
            w = w + velocity
        elif spec.optimizer == "adagrad":
            g = (g + l2 * w) * present
            squares += g * g
            rates = rate / (np.sqrt(squares) + 1e-8)
            due += rates * l1 * present * (squares > 0)
            w, paid = cumulative_l1(w - rates * g, due, paid)
        elif spec.optimizer == "ftrl":
            z += g - (np.sqrt(squares + g * g) - np.sqrt(squares)) / rate * w
            squares += g * g
            w = -shrink(z, l1) / ((1 + np.sqrt(squares)) / rate + l2)
        else:
            change, memory[batch] = (d - memory[batch]).T @ matrix[batch], d
            direction = mean + change / (len(batch) if spec.optimizer == "saga" else len(matrix))
            mean += change / len(matrix)
            w = shrink(w - rate * (direction + l2 * w), rate * l1)
        total += w
    return total / len(batches) if spec.average else w
