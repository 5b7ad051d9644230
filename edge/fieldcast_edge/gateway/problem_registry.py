"""The current list of problems, merged from all reporters, and its stored copy and log."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.storage.codecs import json_codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable

MIN_LOGGED_SECONDS = 300.0


class ProblemLogEntry(Struct, frozen=True, kw_only=True):
    """A problem and its duration in Unix seconds. `end_time` is None while it is current."""

    problem: Problem
    start_time: float
    end_time: float | None = None


class _StoredProblem(Struct, frozen=True, kw_only=True):
    problem: Problem
    start_time: float
    reporter: str


_CURRENT_PROBLEMS = RecordTable(RecordKind.PROBLEMS, json_codec(_StoredProblem))  # by Problem.key
_PROBLEM_LOG = RecordTable(RecordKind.PROBLEM_LOG, json_codec(ProblemLogEntry))  # by end time


def sort_problems(problems: Iterable[Problem]) -> list[Problem]:
    """Return `problems` with errors first, and within a severity the gateway's own first."""
    return sorted(
        problems,
        key=lambda problem: (
            problem.severity != "error",
            problem.subject_type not in ("gateway", "broker", "model"),
            problem.subject_type != "zone",
            problem.key,
        ),
    )


def read_stored_problems(records: RecordStore) -> list[Problem]:
    """Return the problems that the daemon saved last, sorted."""
    return sort_problems(stored.problem for _, stored in _CURRENT_PROBLEMS.items(records))


def read_problem_log(
    records: RecordStore, start_time: float, end_time: float
) -> list[ProblemLogEntry]:
    """Return the ended and current problems that overlap a period, in order of their start."""
    entries = [entry for _, entry in _PROBLEM_LOG.items(records, _format_time_key(start_time))]
    entries += (
        ProblemLogEntry(problem=stored.problem, start_time=stored.start_time)
        for _, stored in _CURRENT_PROBLEMS.items(records)
    )
    overlapping = (entry for entry in entries if entry.start_time < end_time)
    return sorted(overlapping, key=lambda entry: entry.start_time)


class ProblemRegistry:
    """The daemon's problems. Each reporter, identified by a string, replaces only its own.

    The stored problems are restored at startup, so that the gateway does not report that all is
    well before it has checked. They are provisional until their reporters confirm them.

    Attributes:
        revision: Incremented on every change.
    """

    def __init__(self, records: RecordStore) -> None:
        self._records = records
        self.revision = 0
        self._reports: dict[str, tuple[Problem, ...]] = {}
        self._by_subject: dict[tuple[str, str], dict[tuple[str, str], Problem]] = {}
        self._provisional_reporters: set[str] = set()
        self._saved = dict(_CURRENT_PROBLEMS.items(records))
        self._start_times = {key: stored.start_time for key, stored in self._saved.items()}
        restored: dict[str, list[Problem]] = {}
        for stored in self._saved.values():
            restored.setdefault(stored.reporter, []).append(replace(stored.problem, since=None))
        for reporter, problems in restored.items():
            self.report(reporter, problems, now=0.0)
        self.mark_provisional()

    def report(self, reporter: str, problems: Sequence[Problem], now: float) -> None:
        """Replace the problems of `reporter`. An empty sequence clears them."""
        self._provisional_reporters.discard(reporter)
        previous_problems = self._reports.get(reporter, ())
        if (problems := tuple(problems)) == previous_problems:
            return
        self.revision += 1
        self._reports.pop(reporter, None)
        for problem in previous_problems:
            subject = problem.subject_type, problem.subject
            self._by_subject.get(subject, {}).pop((reporter, problem.code), None)
            if not self._by_subject.get(subject):
                self._by_subject.pop(subject, None)
        if problems:
            self._reports[reporter] = problems
        for problem in problems:
            since = format_timestamp(self._start_times.setdefault(problem.key, now))
            entries = self._by_subject.setdefault((problem.subject_type, problem.subject), {})
            entries[reporter, problem.code] = replace(problem, since=since)

    def get_problems(self, subject_type: str, subject: str) -> list[Problem]:
        """Return the problems of one subject, with one for each code."""
        entries = self._by_subject.get((subject_type, subject))
        return list({each.code: each for each in entries.values()}.values()) if entries else []

    def list_problems(self) -> list[Problem]:
        """Return all problems, sorted by `sort_problems`."""
        return sort_problems(
            problem for subject in self._by_subject for problem in self.get_problems(*subject)
        )

    def mark_provisional(self, reporter_prefix: str = "") -> None:
        """Make the matching reporters' problems provisional until they report again."""
        reporters = (name for name in self._reports if name.startswith(reporter_prefix))
        self._provisional_reporters.update(reporters)

    def drop_provisional(self, now: float) -> None:
        """Clear the problems that have not been confirmed since `mark_provisional`."""
        for reporter in list(self._provisional_reporters):
            self.report(reporter, (), now)

    def save(self, now: float, *, update_messages: bool) -> None:
        """Store the problems that have started or ended, and log the ended ones.

        Args:
            update_messages: Also store changes to the text alone, at the cost of more writes.
        """
        current = {
            problem.key: _StoredProblem(
                problem=problem, start_time=self._start_times[problem.key], reporter=reporter
            )
            for entries in self._by_subject.values()
            for (reporter, _), problem in entries.items()
        }
        self._start_times = {key: stored.start_time for key, stored in current.items()}
        for key in self._saved.keys() - current.keys():
            ended = self._saved.pop(key)
            _CURRENT_PROBLEMS.delete(self._records, key)
            if now - ended.start_time >= MIN_LOGGED_SECONDS:
                entry = ProblemLogEntry(
                    problem=ended.problem, start_time=ended.start_time, end_time=now
                )
                _PROBLEM_LOG.put(self._records, f"{_format_time_key(now)} {key}", entry)
        for key, stored in current.items():
            saved = self._saved.get(key)
            is_new = saved is None or saved.problem.severity != stored.problem.severity
            if is_new or (update_messages and saved != stored):
                self._saved[key] = stored
                _CURRENT_PROBLEMS.put(self._records, key, stored)


def _format_time_key(time: float) -> str:
    return f"{max(time, 0):015.3f}"
