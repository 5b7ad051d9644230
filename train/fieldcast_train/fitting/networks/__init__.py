"""The standard architectures, as trunks to which each task adds its own output head."""

from fieldcast_train.fitting.networks.architecture import Architecture, make_hyperparameters
from fieldcast_train.fitting.networks.mlp import Mlp
from fieldcast_train.fitting.networks.patchtst import PatchTst, compute_attention_weights
from fieldcast_train.fitting.networks.recurrent import Recurrent

__all__ = ["ARCHITECTURES", "Architecture", "compute_attention_weights", "make_hyperparameters"]

ARCHITECTURES: dict[str, Architecture] = {
    "mlp": Mlp(),
    "lstm": Recurrent("LSTM"),
    "bilstm": Recurrent("LSTM", bidirectional=True),
    "gru": Recurrent("GRU"),
    "patchtst": PatchTst(),
}
