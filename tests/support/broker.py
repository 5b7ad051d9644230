"""Real MQTT brokers on free loopback ports."""

import os
import random
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.process import Process

_SYSTEM_DIRECTORIES = ["/usr/local/sbin", "/usr/sbin", "/opt/homebrew/sbin"]


def find_mosquitto():
    """Return the Mosquitto executable, or None. $MOSQUITTO overrides it; "none" disables it."""
    if override := os.environ.get("MOSQUITTO"):
        return None if override == "none" else override
    search_path = os.pathsep.join([*os.get_exec_path(), *_SYSTEM_DIRECTORIES])
    return shutil.which("mosquitto", path=search_path)


def find_free_port():
    """Return a port below the ephemeral range, so no client takes it while its broker is down."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with socket.socket() as sock:
            try:
                sock.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


class BrokerProcess(Process):
    """A broker that listens on `port` and keeps its files in `directory`."""

    def __init__(self, command, directory, port):
        directory.mkdir(parents=True, exist_ok=True)
        super().__init__(command, directory / "broker.log")
        self.directory = directory
        self.port = port
        self.url = f"mqtt://127.0.0.1:{port}"

    def start(self):
        """Launch the broker, wait until it accepts connections, and return self."""
        self.launch().wait_for_log("running")
        return self

    def restart(self):
        self.stop()
        return self.start()


class EmbeddedBroker(BrokerProcess):
    """The pure-Python broker of `fieldcast demo`."""

    def __init__(self, directory):
        port = find_free_port()
        command = [sys.executable, "-m", "fieldcast_train.demo.broker", port]
        super().__init__(command, directory, port)


class Mosquitto(BrokerProcess):
    """A Mosquitto broker.

    Args:
        extra_config: Configuration lines to add after the listener, such as `certfile ...`.
        users: Passwords by user name. If given, anonymous clients are rejected.
    """

    def __init__(self, directory, extra_config="", *, persistence=False, users=None, program=None):
        self.program = Path(program or find_mosquitto())
        self.config_file = directory / "mosquitto.conf"
        super().__init__([self.program, "-c", self.config_file], directory, find_free_port())
        lines = [
            "user root",  # otherwise root switches to a user that cannot read `directory`
            "set_tcp_nodelay true",
            f"allow_anonymous {'false' if users else 'true'}",
        ]
        if persistence:
            lines += ["persistence true", f"persistence_location {directory}/"]
        if users:
            lines.append(f"password_file {self.write_passwords(users)}")
        lines += [f"listener {self.port} 127.0.0.1", extra_config, ""]
        self.config_file.write_text("\n".join(lines))

    def write_passwords(self, users):
        """Write a hashed password file for `users`, and return its path."""
        path = self.directory / "passwords"
        path.touch(0o600)
        path.write_text("".join(f"{name}:{password}\n" for name, password in users.items()))
        directories = [self.program.parent.parent / "bin", self.program.parent, *os.get_exec_path()]
        executable = shutil.which("mosquitto_passwd", path=os.pathsep.join(map(str, directories)))
        subprocess.run([executable, "-U", path], check=True)
        return path
