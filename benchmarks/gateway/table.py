"""The figures as a Markdown table."""

from benchmarks.gateway.experiments import Figures

# What is measured, its unit, the daemon's figure, and the baselines.
ROWS = (
    (
        "Full farm: CPU per reading at 50 a second, `--min-interval 0`",
        "µs",
        "steady probes farm",
        {"forecasts alone": "steady probes forecasts", "plain script": "steady probes plain"},
    ),
    (
        "Full farm: the same with noisy probes",
        "µs",
        "noisy probes farm",
        {"forecasts alone": "noisy probes forecasts", "plain script": "noisy probes plain"},
    ),
    ("Full farm: peak memory", "MiB", "noisy probes memory farm", {}),
    ("Full farm: CPU when idle", "% of a core", "farm idle", {}),
    (
        "Noisy probes: CPU per reading at 50 a second, `--min-interval 0`",
        "µs",
        "noisy probes forecasts",
        {"plain script": "noisy probes plain"},
    ),
    (
        "Noisy probes: reading to forecast, median",
        "ms",
        "noisy probes delay forecasts",
        {"plain script": "noisy probes delay plain"},
    ),
    (
        "CPU per reading under a backlog, defaults",
        "µs",
        "backlog defaults",
        {"plain script": "backlog plain", "Node-RED": "backlog node-red", "floor": "backlog floor"},
    ),
    (
        "CPU per reading under a backlog, `--min-interval 0`",
        "µs",
        "every every",
        {"plain script": "every plain", "Keras script": "every keras"},
    ),
    (
        "CPU per reading at 50 a second, defaults",
        "µs",
        "steady defaults",
        {"plain script": "steady plain", "Node-RED": "steady node-red"},
    ),
    (
        "CPU per reading at 50 a second, `--min-interval 0`",
        "µs",
        "steady every",
        {"plain script": "steady plain"},
    ),
    (
        "Reading to forecast at 50 a second, `--min-interval 0`, median",
        "ms",
        "delay every",
        {"plain script": "delay plain"},
    ),
    (
        "Peak memory at 50 a second, both models in LiteRT",
        "MiB",
        "memory defaults",
        {"plain script": "memory plain", "Node-RED": "memory node-red"},
    ),
    (
        "Start to first forecast, a year of history stored",
        "s",
        "start daemon",
        {"plain script, no history": "start plain"},
    ),
    ("CPU when idle", "% of a core", "idle", {}),
    (
        "5,000 stations: CPU per reading under a backlog, defaults",
        "µs",
        "many defaults",
        {"200 stations": "backlog defaults"},
    ),
    (
        "5,000 stations: the same, `--min-interval 0`",
        "µs",
        "many every",
        {"200 stations": "every every"},
    ),
    ("5,000 stations: peak memory", "MiB", "many defaults memory", {}),
    (
        "5,000 stations: maximum latency at an hour boundary",
        "ms",
        "hour after",
        {"just before it": "hour before"},
    ),
    (
        "Two daemons, 100 stations each: CPU per own reading, `--min-interval 0`",
        "µs",
        "split 0",
        {"the other daemon": "split 1", "one daemon for all": "every every"},
    ),
)


def format_markdown(figures: Figures) -> str:
    """Return a table of the rows for which `figures` has values, followed by notes."""
    lines = ["| 200 stations, unless stated | fieldcast | baseline | ratio |", "|---|---|---|---|"]
    for label, unit, subject_key, baselines in ROWS:
        if subject_key not in figures:
            continue
        comparisons = [
            f"{name}: {_format_number(figures[key])} {unit} | "
            f"{_format_ratio(figures[subject_key] / figures[key])}"
            for name, key in baselines.items()
            if key in figures
        ]
        first, *rest = comparisons or ["|"]
        lines.append(f"| {label} | {_format_number(figures[subject_key])} {unit} | {first} |")
        lines += [f"| | | {cells} |" for cells in rest]
    return "\n".join([*lines, "", *_format_notes(figures)])


def _format_notes(figures: Figures) -> list[str]:
    notes = []
    for label, plain, every, defaults in (
        ("Under a backlog", "backlog plain", "every every", "backlog defaults"),
        ("At 50 a second", "steady plain", "steady every", "steady defaults"),
    ):
        if {plain, every, defaults} <= figures.keys():
            total, coalescing, remainder = (
                _format_number(figures[slower] / figures[faster])
                for slower, faster in ((plain, defaults), (every, defaults), (plain, every))
            )
            notes.append(
                f"- {label}, the plain script costs {total} times as much as the defaults: "
                f"{coalescing} times from coalescing bursts, and {remainder} times from the rest."
            )
    counts = [
        f"{name} {figures[key]:.2f}"
        for name, key in (
            ("defaults", "backlog defaults forecasts"),
            ("`--min-interval 0`", "every every forecasts"),
            ("plain script", "every plain forecasts"),
            ("Keras script", "every keras forecasts"),
            ("Node-RED", "backlog node-red forecasts"),
        )
        if key in figures
    ]
    if counts:
        notes.append(f"- Forecasts published per reading under a backlog: {', '.join(counts)}.")
    if "split answers" in figures:
        forecast_ratio = figures["split answers"]
        notes.append(
            f"- The two daemons published {forecast_ratio:.3f} moisture forecasts per reading."
        )
    return notes


def _format_ratio(ratio: float) -> str:
    return f"1/{_format_number(1 / ratio)}" if ratio < 0.1 else f"{ratio:.2f}"


def _format_number(value: float) -> str:
    """Format with three significant digits and no exponent."""
    return f"{float(f'{value:.3g}'):,g}"
