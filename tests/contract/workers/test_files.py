"""Uploads and downloads, for each worker with its real library and its fake server."""

from dataclasses import replace

import pytest
from aiohttp import web

from common.adapter import (
    AttachmentKind,
    AttachmentTooLargeError,
    FeatureUnavailableError,
    OutgoingFile,
    OutgoingMessage,
    PlatformServerError,
    PlatformUnavailableError,
    RateLimitError,
    UndeliverableError,
)
from tests.fakes.platform import PHOTO, DisplayedFile, FakeFile
from tests.fakes.server import FakeServer

CHART = OutgoingFile("equity.png", "image/png", PHOTO.data)
EXPORT = OutgoingFile("trades é.csv", "text/csv", "ticker,note\r\nAAPL,é\r\n".encode())
NO_CAPTION = OutgoingMessage("")
STATEMENT = FakeFile("statement.csv", "text/csv", b"1;2\n" * 50_000)
VOICE_NOTE = FakeFile("voice.ogg", "audio/ogg", b"OggS" + bytes(50), is_voice=True)
MAX_BYTES = 2**20
only_slack = pytest.mark.parametrize("platform", ["slack"])

pytestmark = pytest.mark.usefixtures("connected_adapter")


async def receive_attachment(adapter, file):
    (attachment,) = (await adapter.send_input("files", [file])).attachments
    return attachment


async def test_image_is_inline_and_csv_is_a_document(adapter):
    await adapter.connection.send_file(adapter.chat_id, CHART, OutgoingMessage("Equity é 😀"), "key1")
    await adapter.connection.send_file(adapter.chat_id, EXPORT, NO_CAPTION, "key2")
    assert [(displayed.text, displayed.files) for displayed in adapter.transcript] == [
        ("Equity é 😀", [DisplayedFile(CHART.name, CHART.data, is_inline=True)]),
        ("", [DisplayedFile(EXPORT.name, EXPORT.data, is_inline=False)]),
    ]
    last = await adapter.send_text("last")
    assert [message for message in adapter.handler.messages if message.is_human] == [last]


async def test_long_caption_is_displayed_whole(adapter):
    await adapter.connection.send_file(adapter.chat_id, CHART, OutgoingMessage("😀" * 600))
    assert "".join(displayed.text for displayed in adapter.transcript) == "😀" * 600


@pytest.mark.parametrize(("fault", "error_type"), [("502", PlatformServerError), ("429", RateLimitError)])
async def test_failed_upload_is_translated_and_not_retried(adapter, fault, error_type):
    adapter.server.inject_fault("upload", fault)
    with pytest.raises(error_type):
        await adapter.connection.send_file(adapter.chat_id, CHART, NO_CAPTION)
    assert (len(adapter.server.get_requests("upload")), adapter.transcript) == (1, [])


@pytest.mark.parametrize(
    ("file", "kind"),
    [(VOICE_NOTE, AttachmentKind.VOICE), (PHOTO, AttachmentKind.PHOTO), (STATEMENT, AttachmentKind.FILE)],
)
async def test_attachment_is_downloaded_only_on_request(adapter, file, kind):
    attachment = await receive_attachment(adapter, file)
    assert (attachment.kind, attachment.size_bytes) == (kind, len(file.data))
    assert not any(token in repr(attachment) for token in adapter.bot.credential.split())
    assert adapter.server.get_requests("download") == []
    assert await adapter.connection.download_attachment(attachment, len(file.data)) == file.data


@pytest.mark.parametrize("is_forwarded", [False, True])
async def test_album_has_every_file_and_one_caption(adapter, is_forwarded):
    await adapter.send_input("files", [PHOTO, STATEMENT], "my fills", is_forwarded=is_forwarded)
    messages = adapter.handler.messages
    attachments = [attachment for message in messages for attachment in message.attachments]
    downloads = [await adapter.connection.download_attachment(each, MAX_BYTES) for each in attachments]
    assert downloads == [PHOTO.data, STATEMENT.data]
    assert (attachments[1].name, attachments[1].media_type) == ("statement.csv", "text/csv")
    assert (messages[0].text, messages[0].forwarded_text) == (
        (None, "my fills") if is_forwarded else ("my fills", "")
    )
    assert {(message.is_forwarded, message.has_unreadable_content) for message in messages} == {
        (is_forwarded, False)
    }
    assert len(messages) == 1 or all(message.may_continue for message in messages)


@pytest.mark.parametrize(("declared_size", "request_count"), [(None, 0), (1, 1)])
async def test_oversized_attachment_is_refused_whatever_size_it_declares(
    adapter, declared_size, request_count
):
    attachment = await receive_attachment(
        adapter, FakeFile("a.bin", "a/b", bytes(MAX_BYTES + 1), False, declared_size)
    )
    with pytest.raises(AttachmentTooLargeError, match="larger than 1 MB"):
        await adapter.connection.download_attachment(attachment, MAX_BYTES)
    assert len(adapter.server.get_requests("download")) == request_count


@pytest.mark.parametrize(
    ("fault", "error_type"),
    [("503", PlatformUnavailableError), ("drop", PlatformUnavailableError), ("404", UndeliverableError)],
)
async def test_failed_download_is_translated_without_the_token(adapter, fault, error_type):
    attachment = await receive_attachment(adapter, PHOTO)
    adapter.server.inject_fault("download", fault, count=9)
    with pytest.raises(error_type) as error_info:
        await adapter.connection.download_attachment(attachment, MAX_BYTES)
    assert not any(token in repr(error_info.value) for token in adapter.bot.credential.split())


async def test_download_reaches_no_other_server(adapter, monkeypatch):
    attachment, other_server, paths = await receive_attachment(adapter, PHOTO), FakeServer(), []

    async def record_path(request):
        paths.append(request.path)
        return web.Response(body=b"other")

    other_server.application.router.add_get("/{path:.*}", record_path)
    async with other_server:
        redirect = web.Response(status=302, headers={"Location": f"{other_server.origin}/file"})
        monkeypatch.setattr(adapter.server, "build_fault_response", lambda _: redirect)
        adapter.server.inject_fault("download", "302")
        for candidate in (attachment, replace(attachment, reference=f"{other_server.origin}/file")):
            with pytest.raises(UndeliverableError):
                await adapter.connection.download_attachment(candidate, MAX_BYTES)
    assert paths == []


@only_slack
async def test_missing_file_scopes_disable_only_files_until_they_are_granted(adapter):
    adapter.bot.scopes -= {"files:read", "files:write"}
    await adapter.disconnect()
    await adapter.start_listening()
    attachment = await receive_attachment(adapter, PHOTO)
    with pytest.raises(FeatureUnavailableError, match="add the bot scope `files:write`"):
        await adapter.connection.send_file(adapter.chat_id, CHART, NO_CAPTION)
    with pytest.raises(FeatureUnavailableError, match="add the bot scope `files:read`"):
        await adapter.connection.download_attachment(attachment, MAX_BYTES)
    adapter.bot.scopes |= {"files:read", "files:write"}
    await adapter.connection.send_file(adapter.chat_id, CHART, NO_CAPTION)
    assert await adapter.connection.download_attachment(attachment, MAX_BYTES) == PHOTO.data
    assert "Authorization" not in adapter.server.get_requests("upload-data")[0].payload


@only_slack
@pytest.mark.parametrize("operation", ["upload-url", "upload-data"])
async def test_failure_before_the_file_is_shared_is_retryable(adapter, operation):
    adapter.server.inject_fault(operation, "lose")
    with pytest.raises(PlatformUnavailableError):
        await adapter.connection.send_file(adapter.chat_id, CHART, NO_CAPTION)


@only_slack
async def test_link_in_a_caption_gets_no_preview(adapter):
    section = {"type": "rich_text_section", "elements": [{"type": "link", "url": "https://a.test"}]}
    caption = OutgoingMessage("https://a.test", [{"type": "rich_text", "elements": [section]}])
    await adapter.connection.send_file(adapter.chat_id, CHART, caption)
    assert (adapter.transcript[0].text, adapter.transcript[0].links) == ("https://a.test", [])
