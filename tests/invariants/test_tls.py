"""TLS, which production services use and the other tests omit."""

import pytest

from tests.fakes.app.server import LARGE_PATH
from tests.support.certificates import create_certificate, enable_tls
from tests.support.harness import SystemHarness
from tests.support.scripted_model import make_read_call, make_tool_reply


@pytest.fixture
def certificate(tmp_path):
    return create_certificate(tmp_path)


async def test_read_and_write_work_over_tls(tmp_path, platform, certificate):
    system = SystemHarness(tmp_path, [platform])
    enable_tls(certificate, system.app, system.provider, system.platforms[platform])
    system.extra_environment["SSL_CERT_FILE"] = str(certificate)
    async with system:
        owner = await system.create_owner(platform, {"todos": "rw", "histdata": "r"})
        system.provider.enqueue_replies(make_tool_reply(make_read_call(LARGE_PATH)), "Many bars")
        await owner.send_and_wait("bars", "Many bars")
        assert [row["outcome"] for row in system.list_audit_rows("read")] == ["ok"]
        owner.send_text("add Check margin")
        owner.press_button(await owner.wait_for_approval_prompt(), "Approve")
        await owner.wait_for_text("Result:")
        assert [todo["name"] for todo in system.app.todos] == ["Check margin"]


async def test_platform_with_an_untrusted_certificate_gets_no_credential(tmp_path, platform, certificate):
    system = SystemHarness(tmp_path, [platform])
    enable_tls(certificate, system.platforms[platform])
    async with system:
        bot = system.add_binding(platform)
        await system.workers[platform].start()
        await bot.wait_for_status("retrying", "Certificate")
        assert not bot.platform.requests


@pytest.mark.parametrize("service", ["app", "provider"])
async def test_app_or_provider_with_an_untrusted_certificate_gets_no_request(tmp_path, service, certificate):
    system = SystemHarness(tmp_path, ["telegram"])
    enable_tls(certificate, getattr(system, service))
    async with system:
        owner = await system.create_owner("telegram")
        await owner.send_and_wait("hello", "certificate")
        assert not getattr(system, service).requests
