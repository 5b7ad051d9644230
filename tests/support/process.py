"""Child processes that log to a file, and polling helpers that replace fixed sleeps."""

import os
import signal
import subprocess
import time

TIMEOUT_SECONDS = float(
    os.environ.get("TEST_TIMEOUT_SECONDS", "90")
)  # only a failing test waits this long


def wait_until(condition, description="the condition", timeout=TIMEOUT_SECONDS):
    """Poll `condition()` and return its first truthy result, or raise TimeoutError."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout} s waiting for {description}")
        time.sleep(0.05)
    return result


class Process:
    """A restartable child process whose stdout and stderr are appended to `log_file`."""

    def __init__(self, command, log_file, *, env=None, **popen_options):
        self.command = [str(argument) for argument in command]
        self.log_file = log_file
        self.env = os.environ | (env or {})
        self._popen_options = popen_options
        self._child = None
        self._log_offset = 0

    def launch(self):
        """Start the process without waiting for it to become ready, and return self."""
        assert not self.running
        with self.log_file.open("ab") as log:
            self._log_offset = log.tell()
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=self.env,
                **self._popen_options,
            )
        return self

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.poll() is None

    @property
    def log(self):
        """The output since the latest launch."""
        return self.log_file.read_bytes()[self._log_offset :].decode(errors="replace")

    def wait_for(self, condition, description, timeout=TIMEOUT_SECONDS):
        """Like `wait_until`, but raise ChildProcessError, with the log, if the process exits."""

        def check_condition():
            was_running = self.running
            if not (result := condition()) and not was_running:
                raise ChildProcessError(
                    f"{self.command[0]} exited while waiting for {description}:\n{self.log}"
                )
            return result

        return wait_until(check_condition, description, timeout)

    def wait_for_log(self, text, timeout=TIMEOUT_SECONDS):
        """Wait until the log contains `text`."""
        self.wait_for(lambda: text in self.log, f"{text!r} in {self.log_file}", timeout)

    def send_signal(self, signal_number):
        self._child.send_signal(signal_number)

    def wait(self, timeout=TIMEOUT_SECONDS):
        """Wait for the process to exit, and return its exit code."""
        return self._child.wait(timeout)

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.send_signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        """Send SIGKILL if the process is running, and wait for it to exit."""
        if self.running:
            self._child.kill()
            self.wait()
