"""Run the closed-loop fault simulation for many zone-seasons, and report any violated invariant.

    python -m benchmarks.fault_simulation [--farms 250] [--first-seed 0] [--days 90] [--jobs N]

Each farm has four zones. The exit status is 1 if there is a violation.
"""

import argparse
import os
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from math import inf
from statistics import median

from tests.integration.simulation.faults import FAULT_KINDS
from tests.integration.simulation.invariants import MAX_EXCESS_REFILLS, SimulationResult
from tests.integration.simulation.scenario import simulate_farm

ZONES_PER_FARM = 4
MAX_EXAMPLES_PER_RULE = 4


def simulate_seed(seed: int, days: int, traced_zone: str | None) -> SimulationResult:
    """Simulate the farm that `seed` determines. Every third farm has a pump and a meter."""
    return simulate_farm(
        seed, days, ZONES_PER_FARM, has_pump=seed % 3 == 2, traced_zone=traced_zone
    )


def print_fault_table(results: list[SimulationResult], event_counts: Counter[str]) -> None:
    print(
        "| fault | episodes | reported | deadline, h | median delay, h | longest delay, h "
        "| most excess water, refills | over 1.5 |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for kind in FAULT_KINDS:
        excess = [value for result in results for value in result.excess_refills[kind.name]]
        delays = [value for result in results for value in result.report_delays[kind.name]]
        over_count = sum(value > MAX_EXCESS_REFILLS for value in excess)
        delay_cells = (f"{median(delays):.0f}", max(delays)) if delays else ("", "")
        cells = (
            kind.name,
            event_counts.pop(kind.name, 0),
            len(delays),
            kind.deadline_hours or "",
            *delay_cells,
        )
        print(
            "|", *(f"{cell} |" for cell in cells), f"{max(excess, default=0):.2f} | {over_count} |"
        )


def print_violations(results: dict[int, SimulationResult]) -> int:
    """Print the first examples of each violated rule, and return the number of violations."""
    examples = defaultdict(list)
    for seed, result in results.items():
        for rule, detail in result.violations:
            examples[rule].append(f"seed {seed}, {detail}")
    for rule, details in sorted(examples.items()):
        print(f"{rule}: {len(details)}", *details[:MAX_EXAMPLES_PER_RULE], sep="\n    ")
    return sum(map(len, examples.values()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--farms", type=int, default=250)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--minutes", type=float, default=inf, help="stop early after this long")
    parser.add_argument("--trace", metavar="ZONE", help="print the history of a zone, e.g. zone0")
    args = parser.parse_args()
    seeds, start = range(args.first_seed, args.first_seed + args.farms), time.monotonic()
    simulate, results = partial(simulate_seed, days=args.days, traced_zone=args.trace), []
    with ProcessPoolExecutor(args.jobs) as executor:
        for result in executor.map(simulate, seeds) if args.jobs > 1 else map(simulate, seeds):
            print(f"seed {seeds[len(results)]}:", result.violations or "ok", file=sys.stderr)
            results.append(result)
            if time.monotonic() - start > 60 * args.minutes:
                executor.shutdown(cancel_futures=True)
                break
    event_counts = sum((result.event_counts for result in results), Counter[str]())
    print_fault_table(results, event_counts)
    print("\ngateway events:", dict(event_counts))
    print("false alarms:", dict(sum((result.false_alarms for result in results), Counter())))
    violation_count = print_violations(dict(zip(seeds, results, strict=False)))
    print(
        f"\nSIMULATION. {sum(result.zone_season_count for result in results)} zone-seasons of "
        f"{args.days} days, {sum(result.run_count for result in results):,} runs, "
        f"{violation_count} violations, in {time.monotonic() - start:.0f} s"
    )
    return 1 if violation_count else 0


if __name__ == "__main__":
    sys.exit(main())
