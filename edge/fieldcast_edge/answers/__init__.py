"""Input encoding and prediction for table, yield and image models.

Training, `fieldcast predict` and the gateway all use these encoders. Each encoder is stored by
field name in the manifest's `preprocessing`.
"""

from fieldcast_edge.answers.predictor import Answerer

__all__ = ["Answerer"]
