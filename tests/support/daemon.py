"""The real gateway daemon, as a child process."""

import contextlib
import sys

from tests.support.client import Client
from tests.support.process import Process


class DaemonProcess(Process):
    """`fieldcast-edge run`, with its gateway.toml, state and log in `directory`.

    Args:
        arguments: Additional command-line arguments.
        config: The text of gateway.toml.
        url: The value of --broker. None uses `broker.url`, and False omits the option.
        login: Options of the `Client` that waits for the daemon to come online.
        python: The command that replaces the Python interpreter.
        process_options: Passed to `Process`.
    """

    def __init__(
        self,
        broker,
        directory,
        *arguments,
        config="",
        models=None,
        min_interval=0,
        runtime=None,
        url=None,
        login=None,
        python=(sys.executable,),
        **process_options,
    ):
        directory.mkdir(parents=True, exist_ok=True)
        self.broker = broker
        self.directory = directory
        self.state = directory / "state"
        self.models = models or directory / "models"
        self.config_file = directory / "gateway.toml"
        self.config_file.write_text(config, encoding="utf-8")
        self._login = login or {}
        options = {
            "--broker": None if url is False else url or broker.url,
            "--state": self.state,
            "--models": models,
            "--min-interval": min_interval,
            "--runtime": runtime,
        }
        command = [*python, "-m", "fieldcast_edge", "run", self.config_file, *arguments]
        for option, value in options.items():
            if value is not None:
                command += [option, value]
        super().__init__(command, directory / "daemon.log", cwd=directory, **process_options)

    def start(self):
        """Launch the daemon, wait until it has subscribed, and return self."""
        client = Client(self.broker.port, "+/_gateway/+/availability", **self._login)

        def is_online():
            # A retained "online" may remain from an earlier launch.
            messages = client.get_messages()
            return any(message.text == "online" and not message.retain for message in messages)

        with contextlib.closing(client):
            self.launch().wait_for(is_online, "the daemon to come online")
        return self
