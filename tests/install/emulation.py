"""Arm Python interpreters: Debian roots run under QEMU user-mode emulation."""

import os
import subprocess

# Without an Arm-style /proc/cpuinfo, LiteRT crashes under QEMU. These describe a Pi 4 and a Pi 2.
_ARM64 = "Features\t: fp asimd evtstrm crc32 cpuid\nCPU architecture: 8\nCPU part\t: 0xd08\n"
_ARMHF = (
    "Features\t: half thumb fastmult vfp edsp neon vfpv3 tls vfpv4 idiva idivt vfpd32 lpae\n"
    "CPU architecture: 7\nCPU part\t: 0xc0f\n"
)


def run_command(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_uv(*arguments, **options):
    return run_command(os.environ.get("UV", "uv"), *arguments, **options)


def _extract_debian_root(root, release, arch, packages, cpu_info):
    run_command(
        "mmdebstrap", "--variant=extract", f"--arch={arch}", f"--include={packages}", release, root
    )
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc" / "cpuinfo").write_text(
        "".join(
            f"processor\t: {number}\nBogoMIPS\t: 108.00\n{cpu_info}"
            "CPU implementer\t: 0x41\nCPU variant\t: 0x0\nCPU revision\t: 3\n\n"
            for number in range(os.cpu_count())
        )
    )


def prepare_arm64_python(directory, libraries):
    """Return the command that runs Debian 13's Python on an emulated Pi 4 processor."""
    root = directory / "root"
    _extract_debian_root(root, "trixie", "arm64", "python3,libstdc++6", _ARM64)
    (root / "lib").symlink_to("usr/lib")
    emulator = ["qemu-aarch64-static", "-cpu", "cortex-a72", "-L", root]
    return [*emulator, "-E", f"PYTHONPATH={libraries}", root / "usr/bin/python3"]


def prepare_armv7l_python(directory, wheel):
    """Return the command that runs 32-bit Debian 12's Python, with install.sh's libraries."""
    root, site = directory / "root", directory / "site"
    _extract_debian_root(
        root, "bookworm", "armhf", "python3,python3-numpy,libpython3-dev,libstdc++6", _ARMHF
    )
    pip = ["tool", "run", "--python=/usr/bin/python3.11", "pip"]
    target = ["--no-deps", "--only-binary=:all:", "--platform=manylinux_2_34_armv7l"]
    run_uv(
        *pip, "install", *target, f"--target={site}", wheel, "paho-mqtt", "tflite-runtime==2.14.0"
    )

    # msgspec has no 32-bit wheel. A gateway compiles it itself; here a cross compiler is quicker.
    run_uv(*pip, "download", "--no-deps", "--no-binary=msgspec", f"--dest={directory}", "msgspec")
    run_command("tar", "-xf", *directory.glob("msgspec-*.tar.gz"), "-C", directory)
    [package] = directory.glob("msgspec-*/src/msgspec")
    headers = [f"-I{root}/usr/include/python3.11", "-idirafter", root / "usr/include"]
    compiler = ["arm-linux-gnueabihf-gcc", "-shared", "-fPIC", *headers]
    run_command(*compiler, package / "_core.c", "-o", package / "_core.so")
    package.move(site / "msgspec")

    libraries = root / "usr/lib/arm-linux-gnueabihf"
    variables = [f"PYTHONPATH={site}", f"LD_LIBRARY_PATH={libraries}/blas:{libraries}/lapack"]
    emulator = ["qemu-arm-static", "-cpu", "cortex-a15", "-L", root]
    return [
        *emulator,
        *(part for variable in variables for part in ("-E", variable)),
        root / "usr/bin/python3",
    ]
