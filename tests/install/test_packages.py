"""The project as users get it: outside the checkout, with the newest libraries that it allows."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fieldcast_edge.core.times import format_timestamp
from tests.install.emulation import run_command, run_uv

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(params=["wheel", "git"])
def install(request, tmp_path):
    """Install into a new environment, and return its bin/."""

    def install(extras=""):
        if request.param == "git":
            source = f"git+{CHECKOUT.as_uri()}"
        else:
            source = request.getfixturevalue("wheel").as_uri()
        run_uv("venv", f"--python={sys.executable}", "venv", cwd=tmp_path)
        run_uv("pip", "install", "--python=venv", f"fieldcast{extras} @ {source}", cwd=tmp_path)
        return tmp_path / "venv" / "bin"

    return install


def evict_libraries_from_page_cache(environment):
    """Evict the environment's shared libraries from the page cache, as after a boot.

    Newer kernels cache a freshly written file in folios of up to 2 MiB, and count a whole folio as
    resident in a process that touches one of its pages.
    """
    for library in environment.rglob("*.so*"):
        with library.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def test_base_install_runs_the_daemon_in_64_mib(install, broker, client, start_daemon, monkeypatch):
    monkeypatch.setenv("UV_LINK_MODE", "copy")  # or other processes keep the files in the cache
    bin_directory = install()
    evict_libraries_from_page_cache(bin_directory.parent)
    frozen = run_uv("pip", "freeze", f"--python={bin_directory / 'python'}")
    assert "ai-edge-litert" in frozen
    assert not re.search("tensorflow|keras|pandas", frozen)

    site = "[site]\nlatitude = 50.5\nlongitude = 8.55\n"
    daemon = start_daemon(broker, config=site, python=[bin_directory / "python"])
    for number in range(200):
        body = {"time": format_timestamp(time.time()), "soil_moisture": 0.25, "irradiance": 0}
        client.publish(f"fieldcast/s{number}/reading", body)
    for task in ("moisture", "irradiance"):
        assert client.wait_for(f"fieldcast/s199/{task}").json["p50"]
    [peak] = re.findall(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{daemon.pid}/status").read_text())
    print(f"peak memory: {int(peak) / 1024:.1f} MiB")
    assert int(peak) <= 64 * 1024

    assert "usage: fieldcast-edge" in run_command(bin_directory / "fieldcast-edge", "--help")
    result = subprocess.run([bin_directory / "fieldcast", "demo"], capture_output=True, text=True)
    assert "train extra" in result.stderr


def test_the_install_with_extras_runs_the_demo(install, tmp_path):
    output = run_command(install("[demo]") / "fieldcast", "demo", cwd=tmp_path)
    [(error, persistence)] = re.findall(
        r"irradiance: mean absolute error (\S+) .*persistence (\S+)\)", output
    )
    assert float(error) < float(persistence)
    assert (tmp_path / "demo-output" / "forecast.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "platform", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "aarch64-manylinux_2_36"]
)
def test_desktop_dependencies_have_wheels_for_platform(platform, wheel, tmp_path, monkeypatch):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")  # onnxruntime's oldest
    target = ["--dry-run", f"--python-platform={platform}"]
    run_uv("venv", f"--python={sys.executable}", "venv", cwd=tmp_path)
    latest_versions = [
        "--python=venv",
        "--only-binary=:all:",
        f"fieldcast[demo] @ {wheel.as_uri()}",
    ]
    run_uv("pip", "install", *target, *latest_versions, cwd=tmp_path)

    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", str(tmp_path / "venv"))
    locked = ["--frozen", "--all-extras", "--no-build", "--no-install-project"]
    run_uv("sync", *target, *locked, cwd=CHECKOUT)
