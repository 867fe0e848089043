"""Predictions as callers see them, from the numbers that the kernel writes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamfit.metrics import Outcomes
from streamfit.model.batch import Rejection
from streamfit_client.labels import Label
from streamfit_client.spec import ModelSpec


def answer(spec: ModelSpec, classes: list[Label], numbers: list[float]) -> dict[str, Any]:
    """From one row of the kernel's answers: prediction, score, then the probabilities."""
    predicted, score = numbers[0], numbers[1]
    if spec.task == "regression":
        return {"prediction": predicted, "score": score, "probability": None}
    index, has_probability = int(predicted), spec.loss == "logistic"
    if spec.task == "binary":
        return {
            "prediction": classes[index],
            "score": score,
            "probability": numbers[2] if has_probability else None,
        }
    return {
        "prediction": classes[index] if classes else None,
        "score": score,
        "probability": numbers[2 + index] if has_probability and classes else None,
        "probabilities": dict(zip(map(str, classes), numbers[2:], strict=False)) if has_probability else None,
    }


@dataclass
class Predictions:
    """One answer per sample. Those of rejected samples mean nothing."""

    spec: ModelSpec
    classes: list[Label]
    numbers: np.ndarray
    rejections: list[Rejection]

    @property
    def prediction(self) -> list[Any]:
        predicted = self.numbers[:, 0]
        if self.spec.task != "regression":
            predicted = np.array([*self.classes, None], object)[predicted.astype(np.intp)]
        return predicted.tolist()  # type: ignore[no-any-return]

    @property
    def score(self) -> np.ndarray:
        return self.numbers[:, 1]

    @property
    def probability(self) -> np.ndarray | None:
        """Of the positive class, or for multiclass a column for each class."""
        if self.spec.loss != "logistic":
            return None
        return (
            self.numbers[:, 2] if self.spec.task == "binary" else self.numbers[:, 2 : 2 + len(self.classes)]
        )

    def rows(self) -> list[dict[str, Any]]:
        return [answer(self.spec, self.classes, numbers) for numbers in self.numbers.tolist()]

    def outcomes(self, labels: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> Outcomes:
        """Labels are class numbers; any that these predictions don't know had probability 0."""
        numbers, labels = self.numbers[wanted], labels[wanted]
        probability = numbers[:, 2].copy()
        if self.spec.task == "multiclass":
            known = labels < len(self.classes)
            probability = known * numbers[np.arange(len(numbers)), 2 + (known * labels).astype(np.intp)]
        return Outcomes(labels, numbers[:, 0].copy(), numbers[:, 1].copy(), probability, weights[wanted])
