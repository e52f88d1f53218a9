"""Static checks of the deployment files, which need no Docker."""

import re
import sys

import pytest
import yaml

from common.platforms import PLATFORM_NAMES
from tests.support.docker.images import ROOT, run_command
from tests.support.docker.stack import SERVICES

COMPOSE_CONFIG = yaml.safe_load((ROOT / "compose.yaml").read_text())
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()


@pytest.mark.parametrize("name", SERVICES)
def test_every_service_is_hardened(name):
    service = COMPOSE_CONFIG["services"][name]
    assert service["read_only"]
    assert service["mem_limit"]
    assert service["cap_drop"] == ["ALL"]
    assert service["security_opt"] == ["no-new-privileges:true"]
    assert service["volumes"] == ["state:/state", "key:/key"]
    assert not {"ports", "expose", "cap_add", "privileged", "user"} & service.keys()
    assert service["build"]["args"]["PLATFORM"] == name


def test_up_starts_three_workers_with_health_checks():
    default_services = {
        name: service for name, service in COMPOSE_CONFIG["services"].items() if "profiles" not in service
    }
    assert tuple(default_services) == PLATFORM_NAMES
    for name, service in default_services.items():
        assert service["command"][-1] == f"{name}_worker"
        assert service["healthcheck"]["test"][-2:] == ["common.health", name]
        assert service["restart"] == "unless-stopped"
        assert service["logging"]["options"].keys() == {"max-size", "max-file"}


def test_network_override_covers_every_service():
    override = yaml.safe_load((ROOT / "deploy/compose.app-network.yaml").read_text())
    assert override["services"].keys() == COMPOSE_CONFIG["services"].keys()


def test_network_override_publishes_only_the_console_and_only_on_loopback():
    services = yaml.safe_load((ROOT / "deploy/compose.app-network.yaml").read_text())["services"]
    assert [
        (name, port.partition(":")[0])
        for name, service in services.items()
        for port in service.get("ports", [])
    ] == [("admin", "127.0.0.1")]


def test_default_base_image_matches_dockerfile():
    default_image = re.search(r"^ARG BASE=(.+)", DOCKERFILE, re.M)[1]
    assert COMPOSE_CONFIG["x-base"]["BASE"].endswith(f":-{default_image}}}")


def test_image_requirements_omit_pip():
    _, *arguments = re.search(r'^ARG EXPORT="(.+)"', DOCKERFILE, re.M)[1].split()
    requirements = run_command(sys.executable, ROOT / "run", "uv", *arguments, "--frozen", "--all-extras")
    package_names = re.findall(r"^([\w.-]+)==", requirements, re.M)
    assert "sqlite-utils" in package_names
    assert "pip" not in package_names
