"""Predict one sample in a single kernel call."""

from collections.abc import Callable
from typing import Any

from streamfit.features.cells import this_thread
from streamfit.features.featurizer import Featurizer
from streamfit.features.packed_reader import read_packed
from streamfit.features.rows import ACCEPTED, featurize
from streamfit.jit.compiler import brief_kernel
from streamfit.jit.frozen import Frozen, entry_point, thaw
from streamfit.learning.learner import Learner
from streamfit.learning.scoring import PROBABILITIES, predict_row


class OnePredictor:
    _kernel: Callable[..., Any] | None = None

    def __init__(self, featurizer: Featurizer, learner: Learner) -> None:
        self._featurizer, self._learner = featurizer, learner
        self._frozen: Frozen | None = None

    def predict(self, packed: bytes) -> Any:
        """The prediction, score and probability for msgpack features, and whether they were accepted."""
        model, block = self._frozen, this_thread.frozen_block
        features, learning = self._featurizer.arrays, self._learner.arrays
        if model is None or model.value[0] is not features or model.value[1] is not learning:
            model = self._frozen = Frozen((features, learning))
        if not OnePredictor._kernel:
            OnePredictor._kernel = entry_point(_predict_packed, packed, 0, 0, model, block)
        return OnePredictor._kernel(packed, model.address, block.address, None, None)


@brief_kernel
def _predict_packed(
    packed: bytes, model_at: int, block_at: int, model_type: Any, block_type: Any
) -> tuple[float, float, float, bool]:
    (features, learning), block = thaw(model_at, model_type), thaw(block_at, block_type)
    read_packed(block, packed, 0)
    featurize(features, block, block.all_wanted, 0, 1, False)
    if block.faults[0] != ACCEPTED:
        return 0.0, 0.0, 0.0, False
    prediction, score = predict_row(learning, block, 0, learning.scores[PROBABILITIES])
    return prediction, score, learning.scores[PROBABILITIES, 0], True
