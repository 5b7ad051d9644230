"""Fuzz the gateway's router, `decode` and `listen` with mutated device messages.

python -m benchmarks.fuzz [--messages 1000000]

It stops at the first exception, out-of-range value, unprintable text or blocked station.
"""

import argparse
import resource
import time

from tests.edge.sources.fuzzing import run_fuzzer

MESSAGES_PER_SEED = 50_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--first-seed", type=int, default=100)
    args = parser.parse_args()
    decoded_count = 0
    for seed, offset in enumerate(range(0, args.messages, MESSAGES_PER_SEED), args.first_seed):
        message_count = min(MESSAGES_PER_SEED, args.messages - offset)
        decoded_count += run_fuzzer(seed, message_count)
        peak_rss_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{offset + message_count:>9,} messages, {decoded_count:,} with a reading, "
            f"peak RSS {peak_rss_mib:.0f} MiB, {time.process_time():.0f} s of CPU",
            flush=True,
        )


if __name__ == "__main__":
    main()
