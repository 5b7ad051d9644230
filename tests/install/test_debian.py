"""deploy/install.sh on a clean Debian, booted with its own systemd in a container."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.process import Process, wait_until

CHECKOUT = Path(__file__).parents[2]
INSTALL = "/root/fieldcast-bundle/install.sh"
CONFIG = "/var/lib/fieldcast/gateway.toml"
RELEASE = "trixie"
ARCH = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()


class Container(Process):
    """A systemd-nspawn container with a private loopback interface and no other network."""

    def __init__(self, root):
        options = ["--register=no", "--keep-unit", "--private-network", "--console=passive"]
        super().__init__(
            ["systemd-nspawn", *options, "--boot", "--directory", root], root.with_suffix(".log")
        )
        self.root = root

    def start(self):
        self.launch().wait_for(self._has_booted, "it booted")
        return self

    def _has_booted(self):
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        if len(children) != 1:
            return False
        [self._init_pid] = children
        # Until then, its namespaces and root directory are not yet the container's.
        if not Path(f"/proc/{self._init_pid}/exe").resolve().name.endswith("systemd"):
            return False
        state = self.try_script("systemctl is-system-running").stdout.strip()
        return state in ("running", "degraded")

    def try_script(self, script):
        return subprocess.run(
            [
                "nsenter",
                "--all",
                "--root",
                "--wd",
                f"--target={self._init_pid}",
                "sh",
                "-ec",
                script,
            ],
            env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "HOME": "/root"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=400,
        )

    def run(self, script):
        result = self.try_script(script)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def get_unit_property(self, name):
        return self.run(f"systemctl show --value --property {name} fieldcast")

    def format_mosquitto_command(self, program, user):
        password = f"$(sed -n s/^{user}://p /etc/mosquitto/fieldcast.logins)"
        return f"mosquitto_{program} -h 127.0.0.1 -u {user} -P {password} -q 1"

    def request_forecast(self, station):
        """Publish a reading as a sensor, and return the forecast that a controller receives."""
        listen = self.format_mosquitto_command("sub", "controller") + " -W 60"
        forecasts = f"{listen} -c -i valve -t fieldcast/{station}/moisture"
        availability = f"{listen} -C 1 -t fieldcast/_gateway/main/availability"
        wait_until(lambda: self.run(availability) == "online", "the daemon")
        self.run(f"{forecasts} -E")
        self.run(
            f"{self.format_mosquitto_command('pub', 'sensor')} -t fieldcast/{station}/reading "
            """-m '{"soil_moisture": 0.25}'"""
        )
        return json.loads(self.run(f"{forecasts} -C 1"))


@pytest.fixture(scope="module")
def clean_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("debian") / "root"
    bundle = root.with_name("bundle.tar.gz")
    for command in (
        ["mmdebstrap", "--variant=apt", "--include=python3,systemd-sysv,dbus", RELEASE, root],
        [sys.executable, "deploy/bundle.py", "--arch", ARCH, "--release", RELEASE, "-o", bundle],
        ["tar", "-xf", bundle, "-C", root / "root"],
    ):
        subprocess.run(command, check=True, cwd=CHECKOUT)
    return root


def boot_container(clean_root, name):
    root = clean_root.with_name(name)
    subprocess.run(["cp", "-a", clean_root, root], check=True)
    container = Container(root)
    try:
        yield container.start()
        print(container.run("journalctl --unit fieldcast --no-pager"))
    finally:
        container.stop()


@pytest.fixture(scope="module")
def installed(clean_root):
    for container in boot_container(clean_root, "installed"):
        container.run(INSTALL)
        yield container


@pytest.fixture
def bare_container(clean_root):
    yield from boot_container(clean_root, "bare")


def test_offline_install_publishes_a_forecast(installed):
    assert installed.request_forecast("north")["p50"][0] == pytest.approx(0.25, abs=0.02)
    assert (
        installed.run(f"stat -c %U /proc/{installed.get_unit_property('MainPID')}") == "fieldcast"
    )


def test_units_pass_verification(installed):
    units = "fieldcast.service fieldcast-dashboard.service"
    assert installed.run(f"systemd-analyze verify {units} 2>&1") == ""


def test_dashboard_requires_the_generated_password(installed):
    def get_status(password):
        script = (
            "import base64, http.client, sys\n"
            "connection = http.client.HTTPConnection('127.0.0.1', 8080)\n"
            "token = base64.b64encode(f'fieldcast:{sys.argv[1]}'.encode()).decode()\n"
            "connection.request('GET', '/metrics', headers={'Authorization': f'Basic {token}'})\n"
            "print(connection.getresponse().status)"
        )
        return installed.try_script(f'python3 -c "{script}" {password}').stdout.strip()

    password = installed.run("cat /var/lib/fieldcast/dashboard-password")
    wait_until(lambda: get_status(password) == "200", "the dashboard")
    assert get_status("wrong") == "401"
    assert installed.run("stat -c %a /var/lib/fieldcast/dashboard-password") == "600"


def test_sandbox_allows_reading_the_clock_status(installed):
    filters = installed.get_unit_property("SystemCallFilter").split()
    assert {"adjtimex", "clock_adjtime"} <= set(filters)
    assert "clock_settime" not in filters


def test_main_loop_notifies_the_watchdog(installed):
    before = (
        installed.get_unit_property("WatchdogTimestampMonotonic"),
        installed.get_unit_property("MainPID"),
    )
    wait_until(
        lambda: installed.get_unit_property("WatchdogTimestampMonotonic") != before[0],
        "a watchdog notification",
    )
    assert installed.get_unit_property("MainPID") == before[1]


def test_a_reload_keeps_the_daemon_running(installed):
    before = installed.get_unit_property("MainPID")
    installed.run("systemctl reload fieldcast")
    wait_until(lambda: "reloaded" in installed.run("journalctl -t fieldcast"), "the reload")
    assert installed.get_unit_property("MainPID") == before


def test_killed_daemon_is_restarted(installed):
    killed_pid = installed.get_unit_property("MainPID")
    installed.run("systemctl kill --signal KILL fieldcast")
    wait_until(lambda: installed.get_unit_property("MainPID") not in ("0", killed_pid), "a restart")
    assert installed.request_forecast("east")["station"] == "east"


def test_commands_run_as_root_create_files_owned_by_the_service(installed):
    installed.run(
        "chmod 700 /root; cd /root\n"
        "cp /opt/fieldcast/current/lib/*/site-packages/fieldcast_edge/starters/moisture.tflite .\n"
        "fieldcast-edge install moisture.tflite\n"
        "fieldcast-edge history -o history.csv"
    )
    assert installed.run("ls /var/lib/fieldcast/models/*.tflite").endswith("moisture.tflite")
    assert installed.run("find /var/lib/fieldcast ! -user fieldcast") == ""


def test_reinstall_keeps_configuration_passwords_and_history(installed):
    installed.request_forecast("south")
    installed.run(f"echo '# mine' | tee -a {CONFIG} /etc/mosquitto/fieldcast.acl")
    read_command = f"cat {CONFIG} /var/lib/fieldcast/broker-password /etc/mosquitto/fieldcast.*"
    before, old = installed.run(read_command), installed.run("ls -d /opt/fieldcast/release-*")
    installed.run(INSTALL)
    [new] = installed.run("ls -d /opt/fieldcast/release-*").split()
    assert new != old
    assert installed.run(read_command) == before
    assert ",south," in installed.run("fieldcast-edge history -o /tmp/h.csv; cat /tmp/h.csv")
    assert installed.request_forecast("west")["station"] == "west"


def test_upgrade_from_0_1_0_updates_broker_files_and_keeps_edits(installed):
    installed.run(
        "cd /etc/mosquitto; rm -r fieldcast-shipped\n"
        "released=/root/fieldcast-bundle/mosquitto/0.1.0\n"
        "cat $released/fieldcast.acl > fieldcast.acl\n"
        "cat $released/fieldcast.conf > conf.d/fieldcast.conf\n"
        "echo 'topic write greenhouse/#' >> fieldcast.acl"
    )
    installed.run(INSTALL)
    rules = installed.run("cat /etc/mosquitto/fieldcast.acl").splitlines()
    assert {"topic write greenhouse/#", "topic write stat/#"} <= set(rules)
    assert installed.run("stat -c '%U %a' /etc/mosquitto/fieldcast.acl") == "mosquitto 600"
    assert installed.request_forecast("upgraded")["p50"]


@pytest.mark.parametrize("broken", ["config_file.py", "__main__.py"])
def test_a_broken_upgrade_leaves_the_previous_version_running(installed, broken):
    before = installed.run("readlink /opt/fieldcast/current")
    installed.run(
        "rm -rf /root/broken; cp -a /root/fieldcast-bundle /root/broken\n"
        f"cd /root/broken/libraries/*/fieldcast_edge; echo 'raise SystemExit(3)' > {broken}"
    )
    assert "error: the new version" in installed.try_script("/root/broken/install.sh").stderr
    assert installed.run("readlink -e /opt/fieldcast/current") == before
    assert installed.request_forecast(broken.strip("_"))["p50"]


def test_a_backup_can_be_restored_under_the_service(installed):
    installed.request_forecast("saved")
    installed.run(
        "cd /root; fieldcast-edge backup -o gateway.zip\n"
        "systemctl stop fieldcast; rm -r /var/lib/fieldcast/state\n"
        "fieldcast-edge restore gateway.zip; systemctl start fieldcast"
    )
    assert ",saved," in installed.run("fieldcast-edge history -o /tmp/h.csv; cat /tmp/h.csv")
    assert installed.request_forecast("restored")["p50"]


def test_the_gateway_starts_after_a_reboot(installed):
    installed.stop()
    assert installed.start().request_forecast("rebooted")["station"] == "rebooted"


def test_existing_mosquitto_is_not_modified(bare_container):
    bare_container.run(
        "cd /root/fieldcast-bundle/packages/*\n"
        'echo "deb [trusted=yes] file:$PWD ./" > /etc/apt/sources.list\n'
        "export DEBIAN_FRONTEND=noninteractive\n"
        "apt-get update; apt-get install -y mosquitto mosquitto-clients"
    )
    state = "find /etc/mosquitto -type f -exec md5sum {} +; systemctl show -p MainPID mosquitto"
    before = bare_container.run(state)
    assert "left alone" in bare_container.run(INSTALL)
    assert bare_container.run(state) == before
    online = "mosquitto_sub -h 127.0.0.1 -t fieldcast/_gateway/main/availability -C 1 -W 60"
    assert bare_container.run(online) == "online"
