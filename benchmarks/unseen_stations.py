"""The shipped starters' accuracy, relative to persistence, at stations that they never saw.

python benchmarks/unseen_stations.py DATA/more_stations
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_train.files import read
from fieldcast_train.forecasting.evaluation.reference import load_reference
from fieldcast_train.forecasting.evaluation.scores import (
    PERSISTENCE_LABEL,
    MeanScores,
    score_forecasts,
)

# Column title -> task, scored lead hours, and whether the model is given the water that followed.
CASES = {
    "moisture": (MOISTURE, range(72), False),
    "with known water": (MOISTURE, range(72), True),
    "irradiance": (IRRADIANCE, range(24), False),
    "hours 25 to 48": (IRRADIANCE, range(24, 48), False),
}


def score_case(history: Hourly, case: str) -> MeanScores | None:
    """Score the starter on the whole of `history`, or return None if it lacks the target."""
    task, leads, known_water = CASES[case]
    if not np.isfinite(history.values[task.quantity]).any():
        return None
    predict = partial(load_reference(task.name, None).forecaster.predict, horizon=leads.stop)
    scores = score_forecasts(predict, [history], task.name, leads.stop, known_water=known_water)
    arrays = (scores.bands, scores.alternatives[PERSISTENCE_LABEL], scores.observed)
    return MeanScores.from_bands(*(array[..., leads] for array in arrays))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stations", type=Path)
    print(f"| station | {' | '.join(CASES)} |\n{'|---' * (len(CASES) + 1)}|")
    columns: dict[str, list[MeanScores]] = {case: [] for case in CASES}
    for history in read(parser.parse_args().stations):
        cells = []
        for case, column in columns.items():
            if scores := score_case(history, case):
                column.append(scores)
            cells.append(f"{scores.ratio:.2f} ({scores.coverage:.0%})" if scores else "")
        print(f"| `{history.station}` | {' | '.join(cells)} |", flush=True)
    means = [
        f"**{np.exp(np.mean([np.log(scores.ratio) for scores in column])):.2f}** "
        f"({np.mean([scores.coverage for scores in column]):.0%})"
        for column in columns.values()
    ]
    print(f"| mean | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
