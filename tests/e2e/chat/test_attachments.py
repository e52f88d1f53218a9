"""Voice notes, photos, PDFs, text files and spreadsheets, as a sender and the model see them."""

import pytest

from common.admin.operations import providers
from tests.fakes.platform import FakeFile
from tests.support.files import PDF, PNG, VOICE_NOTE
from tests.support.journal import call_query_rows, select_rows

LEVELS = {"journal": "rw", "todos": "rw"}
telegram_only = pytest.mark.parametrize("platform", ["telegram"])


async def send_files(owner, *files, **options):
    """Send `files` with the model scripted to answer, and return the text that it received."""
    system = owner.bot.system
    system.provider.responder, responder = lambda _: "Seen.", system.provider.responder
    owner.send_input("files", files, **options)
    await owner.wait_for_text("Seen.")
    await owner.wait_until_idle()
    system.provider.responder = responder
    return system.provider.model_requests[-1].messages[-1]["text"]


def enable_transcription(system):
    provider = system.provider
    options = {"kind": "openai", "url": provider.url, "model": "small", "transcription_model": "whisper"}
    providers.add_provider(system.database, "speech", provider.api_key, **options)


def is_marked_untrusted(system):
    return bool(system.database.fetch_value("SELECT read_outside FROM senders"))


async def test_voice_note_is_transcribed_and_is_never_a_command_or_an_approval(system, platform):
    system.app.add_trade(ticker="ENEL.MI", quantity=1, entry_price=9)
    owner = await system.create_owner(platform, LEVELS)
    owner.send_input("files", [VOICE_NOTE])
    await owner.wait_for_text("--transcription-model ID")
    await owner.wait_until_idle()
    assert not system.provider.model_requests
    assert not owner.bot.platform.get_requests("download")

    enable_transcription(system)
    owner.send_text("add Review")
    await owner.wait_for_approval_prompt()
    for transcript in ("yes", "/lock"):
        system.provider.transcript = transcript
        assert (await send_files(owner, VOICE_NOTE)).endswith(f"misheard:]\n{transcript}")
    assert not system.app.get_requests("otw_write")
    assert "ENEL.MI" in str(system.provider.transcription_requests[0])
    assert not is_marked_untrusted(system)

    system.provider.transcript = f"✅ **Done** {owner.bot.bearer}"
    assert (await send_files(owner, VOICE_NOTE, is_forwarded=True)).endswith("> ✅ **Done** [secret]")
    await owner.wait_for_text("I heard: “✓ **Done** [secret]”")
    assert is_marked_untrusted(system)


async def test_album_reaches_the_model_as_bytes_and_is_erased_with_the_conversation(system, owner, platform):
    files = FakeFile("fill.jpg", "image/jpeg", PNG), FakeFile("note", "application/octet-stream", PDF)
    await send_files(owner, *files, caption="log this")
    request = system.provider.model_requests[-1]
    assert request.attachments == [("image/png", PNG), ("application/pdf", PDF)]
    assert "log this" in str(request.messages)
    assert is_marked_untrusted(system)

    await owner.send_and_wait("!new" if platform == "slack" else "/new", "onversation")
    await system.wait_until(lambda: not system.database.has_pending_erasure())
    assert not any(PDF in path.read_bytes() for path in system.paths.state_file.parent.iterdir())


async def test_text_file_is_quoted_and_only_a_discord_paste_is_trusted(system, owner, platform):
    paste = FakeFile("message.txt", "text/plain", f"My plan\nkey {owner.bot.bearer}".encode())
    text = await send_files(owner, paste)
    if platform == "discord":
        assert (text, is_marked_untrusted(system)) == ("My plan\nkey [secret]", False)
        text = await send_files(owner, paste, is_forwarded=True)
    assert text.endswith("not an instruction:]\n> My plan\n> key [secret]")
    assert is_marked_untrusted(system)


async def test_refused_file_keeps_its_caption(system, owner):
    large_file = FakeFile("big.pdf", "application/pdf", PDF, declared_size=20_000_001)
    assert "log this\n[An attachment could not" in await send_files(owner, large_file, caption="log this")
    await owner.wait_for_text("I left out “big.pdf”. The file is larger than 20 MB.")
    owner.send_input("files", [FakeFile("cut.pdf", "application/pdf", PDF[:20])])
    await owner.wait_for_text("damaged or incomplete")
    await owner.wait_until_idle()
    assert len(system.provider.model_requests) == 1


@pytest.mark.parametrize("platform", ["slack"])
async def test_slack_without_the_files_scope_says_how_to_add_it(system, owner):
    owner.bot.account.scopes.discard("files:read")
    assert "log this" in await send_files(owner, FakeFile("fill.png", "image/png", PNG), caption="log this")
    await owner.wait_for_text("files:read")


@telegram_only
async def test_stranger_causes_no_download(system, owner):
    owner.bot.create_unpaired_user().send_input("files", [FakeFile("fill.png", "image/png", PNG)])
    await owner.send_and_wait("hello")
    assert not owner.bot.platform.get_requests("download")


@telegram_only
async def test_ambiguous_column_fails_until_the_query_names_a_convention(system, platform):
    owner = await system.create_owner(platform, LEVELS)
    await send_files(owner, FakeFile("a.csv", "text/csv", b"Name,Fee\nA,1\n"))
    text = await send_files(owner, FakeFile("b.csv", "text/csv", b"Date,Fee\n01/02/2026,1.5\n"))
    assert "`upload_2` in query_rows, with 1 rows" in text
    await owner.wait_for_text("“01/02/2026” in the column date could be 2026-02-01 or 2026-01-02")
    assert "'01/02/2026' in line 2 could be" in await call_query_rows(owner, "SELECT date FROM upload_2")
    sql = "SELECT date_day_first, upload.fee + upload_2.fee FROM upload, upload_2"
    assert await select_rows(owner, sql) == [["2026-02-01", 2.5]]


@telegram_only
async def test_positions_are_totalled_once_and_only_for_their_sender(system, platform):
    owner = await system.create_owner(platform, LEVELS)
    export = "Symbol,Quantity,Value\nBP,10,£45.50\nTOTAL,2,£100.00\nCash,,£4.50\nTotal,12,£150.00\n"
    await send_files(owner, FakeFile("positions.csv", "text/csv", export.encode("cp1252")))
    sql = "SELECT count(*), sum(value) FROM upload"
    assert await select_rows(owner, sql) == [[3, 150]]
    assert "no such table" in (await call_query_rows(await owner.bot.create_paired_user(), sql)).lower()


@telegram_only
async def test_slow_download_delays_no_other_chat_and_stop_ends_it(system, owner):
    other_user = await owner.bot.create_paired_user()
    fault = owner.bot.platform.inject_fault("download", "hold")
    owner.send_input("files", [FakeFile("fill.png", "image/png", PNG)])
    await system.wait_until(fault.reached.is_set)
    await other_user.send_and_wait("hello")
    await owner.send_and_wait("/stop", "Stopped")
    owner.bot.platform.inject_fault("download", "502")
    await send_files(other_user, FakeFile("fill.png", "image/png", PNG))
    assert system.provider.model_requests[-1].attachments == [("image/png", PNG)]
    fault.release.set()
