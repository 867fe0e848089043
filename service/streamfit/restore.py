"""From a stored checkpoint to a ledger, for workers and followers alike."""

from streamfit.codec import unpack
from streamfit.ledger import Ledger
from streamfit.model import Model
from streamfit.store.checkpoints import Checkpoint
from streamfit_client.spec import ModelSpec


def restore(checkpoint: Checkpoint, *, follower: bool) -> Ledger:
    if checkpoint.base_kind == "ledger":
        ledger = Ledger.from_state(unpack(checkpoint.base), follower=follower)
    else:
        ledger = Ledger(_first_model(checkpoint), follower=follower)
        ledger.position = checkpoint.position
    for delta in checkpoint.deltas:
        ledger.apply(unpack(delta))
    return ledger


def _first_model(checkpoint: Checkpoint) -> Model:
    if checkpoint.base_kind == "spec":
        return Model(ModelSpec.model_validate_json(checkpoint.spec))
    return Model.from_bytes(checkpoint.base)
