"""Computation of model inputs from windows of hourly history, for training and inference.

A model file names the version of its feature set, and must load in every later release. To change
a feature, register a new version in `FEATURE_SETS` and keep the code of the old one.
"""

from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_edge.features import irradiance, moisture
from fieldcast_edge.features.layout import FeatureSet
from fieldcast_edge.features.sequence import SEQUENCE_KIND, extend_with_sequences

SUMMARY_KIND = ""  # `Manifest.feature_kind` of a model without hourly sequence inputs

# Keyed by the manifest fields (task, feature_kind, feature_set).
FEATURE_SETS: dict[tuple[str, str, int], FeatureSet] = {
    (task.name, kind, features.version): features
    for task, kind, features in (
        (MOISTURE, SUMMARY_KIND, moisture.FEATURES),
        (IRRADIANCE, SUMMARY_KIND, irradiance.FEATURES),
        (IRRADIANCE, SUMMARY_KIND, irradiance.FEATURES_V2),
        (MOISTURE, SEQUENCE_KIND, extend_with_sequences(moisture.FEATURES)),
        (IRRADIANCE, SEQUENCE_KIND, extend_with_sequences(irradiance.FEATURES)),
        (IRRADIANCE, SEQUENCE_KIND, extend_with_sequences(irradiance.FEATURES_V2)),
    )
}


def get_feature_set(task: str, kind: str = SUMMARY_KIND, version: int | None = None) -> FeatureSet:
    """Return a feature set. Without `version`, return the latest, which new models use.

    Raises:
        KeyError: This release does not implement the feature set.
    """
    if version is None:
        version = max((key[2] for key in FEATURE_SETS if key[:2] == (task, kind)), default=1)
    return FEATURE_SETS[task, kind, version]
