"""The one type for anything that needs a person's attention."""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning"]
SubjectType = Literal["gateway", "broker", "model", "zone", "pump", "station", "device"]


class Problem(Struct, frozen=True, kw_only=True):
    """A condition that needs attention, identified by `code`, `subject_type` and `subject`.

    `severity` is "error" if data, forecasts or advice are missing or unsafe now, and "warning" if
    they may become so. `subject` is the name of the zone, station or other object. `message` states
    what is wrong and `remedy` what to do. `since` is when the daemon first reported it, in UTC.
    """

    code: str
    severity: Severity
    subject_type: SubjectType
    subject: str
    message: str
    remedy: str
    since: str | None = None

    @property
    def key(self) -> str:
        """The identity of the problem, which stays the same while its message changes."""
        return f"{self.subject_type}/{self.subject}/{self.code}"

    @property
    def summary(self) -> str:
        """The message as one line, prefixed with its subject unless that is the gateway."""
        if self.subject_type == "gateway":
            return self.message
        return f"{self.subject_type.capitalize()} {self.subject}: {self.message}"
