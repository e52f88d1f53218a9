"""Builds a base image without a container registry.

It substitutes for the official slim Python image: Debian with its own Python, built with debootstrap, without
bytecode, and with the locked wheels for pip. It stays in Docker's image store for the next run.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[3]
DEBIAN_SUITE, PYTHON_VERSION = "trixie", "3.13"
DEBIAN_IMAGE = f"otw-chat-test-debian:{DEBIAN_SUITE}"
BASE_DOCKERFILE = f"""FROM {DEBIAN_IMAGE}
RUN rm /usr/lib/python{PYTHON_VERSION}/EXTERNALLY-MANAGED && find /usr -name '*.pyc' -delete
COPY wheels /wheels
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
"""


def run_command(*command, **options):
    """Run `command`, assert that it succeeds, and return its standard output."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout[-3000:]}{result.stderr[-3000:]}"
    return result.stdout.strip()


def is_command_successful(*command):
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0


def has_image(image):
    return is_command_successful("docker", "image", "inspect", image)


def get_image_size_mib(image):
    return int(run_command("docker", "image", "inspect", "--format", "{{.Size}}", image)) / 2**20


def find_missing_requirement():
    """Return what the host lacks to build the base image, or None."""
    if not has_image(DEBIAN_IMAGE) and not (shutil.which("debootstrap") and os.getuid() == 0):
        return "debootstrap, run as root"
    return None


def build_base_image():
    """Build the base image unless it exists, and return its name. The first build takes a few minutes."""
    digest = hashlib.sha256(BASE_DOCKERFILE.encode() + (ROOT / "uv.lock").read_bytes()).hexdigest()
    image = f"otw-chat-test-base:{digest[:12]}"
    if not has_image(DEBIAN_IMAGE):
        _build_debian_image()
    if not has_image(image):
        with tempfile.TemporaryDirectory() as build_directory:
            _download_wheels(Path(build_directory))
            Path(build_directory, "Dockerfile").write_text(BASE_DOCKERFILE)
            run_command("docker", "build", "--tag", image, build_directory)
    return image


def _build_debian_image():
    with tempfile.TemporaryDirectory() as directory:
        root_directory, archive = Path(directory, "root"), Path(directory, "root.tar")
        include_option = "--include=python3,python3-pip,python-is-python3,ca-certificates"
        run_command("debootstrap", "--variant=minbase", include_option, DEBIAN_SUITE, root_directory)
        unused_paths = (
            "var/cache/apt",
            "var/lib/apt/lists",
            "usr/share/doc",
            "usr/share/locale",
            "usr/share/man",
        )
        exclude_options = [f"--exclude=./{path}" for path in unused_paths]
        run_command("tar", "-C", root_directory, "-cf", archive, *exclude_options, ".")
        run_command("docker", "import", archive, DEBIAN_IMAGE)


def _download_wheels(output_directory):
    options = ["--frozen", "--all-extras", "--no-dev", "--group=build", "--no-emit-project", "--no-hashes"]
    requirements = run_command(sys.executable, ROOT / "run", "uv", "export", *options)
    # Markers are evaluated here, because pip would do that for this Python and not for the image's.
    environment = {"python_version": PYTHON_VERSION, "python_full_version": f"{PYTHON_VERSION}.0"}
    pins = [Requirement(line) for line in requirements.splitlines() if line[:1].isalnum()]
    (output_directory / "pins.txt").write_text(
        "\n".join(
            f"{pin.name}{pin.specifier}" for pin in pins if not pin.marker or pin.marker.evaluate(environment)
        )
    )
    options = ["--no-deps", "--only-binary=:all:", f"--python-version={PYTHON_VERSION}", "--dest=wheels"]
    run_command(
        sys.executable, "-m", "pip", "download", *options, "--requirement=pins.txt", cwd=output_directory
    )
