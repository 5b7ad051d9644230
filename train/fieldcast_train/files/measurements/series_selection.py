"""Selection among a station's columns: one per weather quantity, and one per soil probe."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from fieldcast_edge.core.quantities import MOISTURE_QUANTITIES, Quantity
from fieldcast_train.files.measurements import header_patterns, headers
from fieldcast_train.files.measurements.headers import HeaderInfo
from fieldcast_train.files.parsing.column_roles import SeriesColumn

PREFERRED_DEPTH_CM = 10  # the probe depth at most of the starter models' stations
STANDARD_HEIGHT_CM = 200  # the height of the sensors that evapotranspiration formulas assume

_WATER_CONTENT_QUANTITIES = (Quantity.SOIL_MOISTURE, Quantity.SOIL_MOISTURE_INDEX)
_PER_PROBE_QUANTITIES = (
    Quantity.SOIL_TEMPERATURE,
    Quantity.IRRIGATION,
    Quantity.IRRIGATION_SECONDS,
)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A recognised column.

    Attributes:
        probe_id: Distinguishes the probes of a station, as in "port-3" or "north". It is "" for a
            station's only probe, and None for a column that applies to all probes.
    """

    column: SeriesColumn
    header: HeaderInfo
    value_count: int
    probe_id: str | None = None


def select_series(
    candidates: list[Candidate], excluded: Collection[SeriesColumn]
) -> list[Candidate]:
    """Return the columns to read, with their `probe_id` set. Soil moisture comes first.

    Columns that differ only in depth count as one probe, and the depth nearest to
    PREFERRED_DEPTH_CM is selected. A soil temperature may be returned once for each probe.

    Args:
        excluded: Columns that must not be selected. They still count when probes are named.
    """
    usable = [candidate for candidate in candidates if candidate.column not in excluded]
    quantities = {candidate.header.quantity for candidate in usable}
    # Water content is preferred to tension, and irradiance to illuminance.
    has_content = not quantities.isdisjoint(_WATER_CONTENT_QUANTITIES)
    probe_quantities = _WATER_CONTENT_QUANTITIES if has_content else (Quantity.SOIL_TENSION,)
    probes = _select_probes(
        [c for c in candidates if c.header.quantity in probe_quantities], excluded
    )
    if Quantity.IRRADIANCE in quantities:
        usable = [
            c for c in usable if c.header.quantity != Quantity.ILLUMINANCE or c.header.rank < 0
        ]
    selected = list(probes)
    for quantity in dict.fromkeys(candidate.header.quantity for candidate in usable):
        if quantity in MOISTURE_QUANTITIES:
            continue
        alternatives = [candidate for candidate in usable if candidate.header.quantity == quantity]
        if quantity in _PER_PROBE_QUANTITIES and probes:
            selected += _assign_to_probes(_keep_best_rank(alternatives), probes)
        elif quantity in headers.MAST_QUANTITIES:
            selected.append(_select_mast_sensor(alternatives))
        else:
            selected.append(_select_nearest_depth(_keep_best_rank(alternatives)))
    return selected


def _select_mast_sensor(alternatives: list[Candidate]) -> Candidate:
    """Return the best-ranked column, and of those the one nearest to the standard height."""

    def get_sort_key(candidate: Candidate) -> tuple[int, float]:
        height_cm = candidate.header.level_cm or STANDARD_HEIGHT_CM
        return candidate.header.rank, abs(height_cm - STANDARD_HEIGHT_CM)

    return min(_drop_sparse_columns(alternatives), key=get_sort_key)


def _drop_sparse_columns(alternatives: list[Candidate]) -> list[Candidate]:
    """Remove the columns that have under half as many values as the fullest."""
    max_count = max(candidate.value_count for candidate in alternatives)
    return [candidate for candidate in alternatives if 2 * candidate.value_count >= max_count]


def _select_probes(
    moisture_columns: list[Candidate], excluded: Collection[SeriesColumn]
) -> list[Candidate]:
    best_usable = _keep_best_rank([c for c in moisture_columns if c.column not in excluded])
    ranks = {candidate.header.rank for candidate in best_usable}
    by_probe_id: dict[str | None, list[Candidate]] = {}
    for candidate in _assign_probe_ids([c for c in moisture_columns if c.header.rank in ranks]):
        by_probe_id.setdefault(candidate.probe_id, []).append(candidate)
    probes = []
    for group in by_probe_id.values():
        separate_probes = _split_into_probes(group)
        if usable := [c for c in separate_probes or group if c.column not in excluded]:
            probes += usable if separate_probes else [_select_nearest_depth(usable)]
    return probes


def _assign_to_probes(alternatives: list[Candidate], probes: list[Candidate]) -> list[Candidate]:
    """Select for each probe a column that carries its id, or else an unambiguous shared column."""
    shared = [c for c in alternatives if not any(_belongs_to_probe(c, probe) for probe in probes)]
    if len(shared) > 1 and len(probes) > 1:
        shared = []
    selected = []
    for probe in probes:
        if matches := [c for c in alternatives if _belongs_to_probe(c, probe)] or shared:
            nearest = _select_nearest_depth(matches, probe.header.level_cm)
            selected.append(replace(nearest, probe_id=probe.probe_id))
    return selected


def _belongs_to_probe(candidate: Candidate, probe: Candidate) -> bool:
    # A depth in the id is matched by `_select_nearest_depth`, not by the words.
    probe_words = re.sub(r"-?[\d.]+cm$", "", probe.probe_id or "").replace("-", " ")
    if re.fullmatch(r"[\d ]+", probe_words):  # the order of numbers is significant
        return f" {probe_words} " in f" {candidate.header.keywords} "
    return set(probe_words.split()) <= set(candidate.header.keywords.split())


def _keep_best_rank(alternatives: list[Candidate]) -> list[Candidate]:
    max_rank = min((candidate.header.rank for candidate in alternatives), default=0)
    # The canonical name ranks first, but "soil_moisture" and "soil_moisture_2" are both probes.
    is_moisture = any(c.header.quantity in MOISTURE_QUANTITIES for c in alternatives)
    if max_rank == headers.CANONICAL_NAME_RANK and is_moisture:
        max_rank = 0
    return [candidate for candidate in alternatives if candidate.header.rank <= max_rank]


def _split_into_probes(group: list[Candidate]) -> list[Candidate]:
    """Make a probe of each column if all have one header, or --column selects them. Else none."""
    is_user_selected = group[0].header.rank == headers.USER_SELECTED_RANK
    has_one_header = len({candidate.column.label for candidate in group}) == 1
    if len(group) < 2 or not (is_user_selected or has_one_header):
        return []
    has_distinct_depths = len({c.header.level_cm for c in group} - {None}) == len(group)
    probes = []
    for number, candidate in enumerate(group, 1):
        suffix = f"{candidate.header.level_cm:g}cm" if has_distinct_depths else number
        probes.append(replace(candidate, probe_id=f"{candidate.probe_id}-{suffix}".strip("-")))
    return probes


def _select_nearest_depth(
    alternatives: list[Candidate], depth_cm: float | None = None
) -> Candidate:
    """Return the column nearest to `depth_cm`. The shallower one wins a tie."""
    target_cm = PREFERRED_DEPTH_CM if depth_cm is None else depth_cm
    return min(
        _drop_sparse_columns(alternatives),
        key=lambda c: (abs((c.header.level_cm or 0) - target_cm), c.header.level_cm or 0),
    )


def _assign_probe_ids(moisture_columns: list[Candidate]) -> list[Candidate]:
    """Derive each probe's id from the words of its header that the other headers lack."""
    word_lists = [
        re.sub(rf"\b({header_patterns.STATISTICS})\b", "", candidate.header.keywords).split()
        for candidate in moisture_columns
    ]
    common_words = set.intersection(*map(set, word_lists)) if word_lists else set()
    number_lists = [[word for word in words if word[0].isdigit()] for words in word_lists]
    probes = []
    for candidate, words, numbers in zip(moisture_columns, word_lists, number_lists, strict=True):
        marker = header_patterns.PROBE_ID.search(candidate.header.keywords)
        marker_words = marker[0].split() if marker else []
        distinct_words = [w for w in words if w not in common_words and w not in marker_words]
        # SWC_1_1_1, SWC_1_2_1 and SWC_2_1_1 differ only in the order of their numbers.
        if not marker and len(numbers) > 1 and not any(map(str.isalpha, distinct_words)):
            distinct_words = numbers if any(other != numbers for other in number_lists) else []
        probes.append(replace(candidate, probe_id="-".join(marker_words + distinct_words)))
    return probes
