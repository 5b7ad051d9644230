"""Build an archive that installs the gateway offline. Run it with `uv run --no-project`."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

DEPLOY = Path(__file__).resolve().parent
UNITS = ("fieldcast.service", "fieldcast-dashboard.service")
FILES = ("install.sh", "fieldcast-edge", *UNITS, "gateway.toml", "mosquitto")
PROGRAMS = ("install.sh", "fieldcast-edge")
PYTHONS = {"bookworm": "3.11", "trixie": "3.13"}
MACHINES = {"arm64": "aarch64", "amd64": "x86_64"}
UV = os.environ.get("UV", "uv")  # `uv run` sets it


def run_command(*command: str | Path) -> bytes:
    """Run `command` in the checkout, and return its standard output."""
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=DEPLOY.parent).stdout


def add_libraries(directory: Path, wheel: Path, release: str, arch: str, extras: str) -> None:
    """Install the project and its libraries into `directory`, so the gateway needs no pip."""
    run_command(
        *(UV, "pip", "install", "--quiet", "--no-config", "--only-binary=:all:"),
        *("--link-mode=copy", f"--target={directory}", f"--python-version={PYTHONS[release]}"),
        f"--python-platform={MACHINES[arch]}-manylinux_2_36",
        f"fieldcast[{extras}] @ {wheel.as_uri()}",
    )


def add_broker(directory: Path, release: str, arch: str) -> None:
    """Write Mosquitto's packages and their dependencies as a flat apt repository."""
    directory.mkdir(parents=True)
    run_command(
        *("mmdebstrap", "--quiet", "--variant=extract", f"--architectures={arch}"),
        "--include=mosquitto,mosquitto-clients",
        f'--extract-hook=sync-out /var/cache/apt/archives "{directory}"',
        *(release, os.devnull),
    )
    with (directory / "Packages").open("wb") as index:
        for package in sorted(directory.glob("*.deb")):
            content = package.read_bytes()
            index.write(run_command("dpkg-deb", "--field", package))
            index.write(
                f"Filename: ./{package.name}\nSize: {len(content)}\n"
                f"SHA256: {hashlib.sha256(content).hexdigest()}\n\n".encode()
            )


def normalize_member(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Set the owner and mode of an archive member, which a Windows checkout lacks."""
    is_executable = member.isdir() or Path(member.name).name in PROGRAMS
    member.mode = 0o755 if is_executable else 0o644
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    return member


def build_bundle(
    output: Path, releases: list[str], arch: str, extras: str, include_broker: bool
) -> None:
    """Write the bundle for each Debian release in `releases` on the architecture `arch`."""
    with tempfile.TemporaryDirectory() as temporary:
        scratch_directory = Path(temporary)
        run_command(UV, "build", "--quiet", "--wheel", f"--out-dir={scratch_directory}")
        [wheel] = scratch_directory.glob("*.whl")
        content = scratch_directory / "content"
        for release in releases:
            print(f"Collecting for {release} on {arch}", flush=True)
            add_libraries(content / "libraries" / f"{release}-{arch}", wheel, release, arch, extras)
            if include_broker:
                add_broker(content / "packages" / f"{release}-{arch}", release, arch)
        with tarfile.open(scratch_directory / "bundle", "w:gz", compresslevel=1) as archive:
            archive.add(content, "fieldcast-bundle", filter=normalize_member)
            for name in FILES:
                archive.add(DEPLOY / name, f"fieldcast-bundle/{name}", filter=normalize_member)
        output.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(scratch_directory / "bundle", output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("dist/fieldcast-bundle.tar.gz"))
    parser.add_argument("--arch", choices=MACHINES, default="arm64", help="default: arm64")
    parser.add_argument("--release", choices=PYTHONS, action="append", help="default: both")
    parser.add_argument("--onnx", action="store_true", help="add onnxruntime")
    args = parser.parse_args()
    include_broker = shutil.which("mmdebstrap") is not None
    extras = "image,web,onnx" if args.onnx else "image,web"
    try:
        build_bundle(
            args.output, sorted(set(args.release or PYTHONS)), args.arch, extras, include_broker
        )
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {error.cmd[0]} failed: see its output above. No bundle was written.")
    print(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.0f} MB)")
    if not include_broker:
        print(
            "It contains no broker. To include Mosquitto, run this on Debian, Ubuntu or WSL "
            "after: sudo apt install mmdebstrap debian-archive-keyring"
        )


if __name__ == "__main__":
    main()
