"""The contract of `common.adapter`, tested for each worker with its real library and its fake server."""

import asyncio
import time

import pytest

from common.adapter import (
    BotConfigurationError,
    BotIdentity,
    Button,
    ButtonPress,
    DeliveryUnknownError,
    OutgoingMessage,
    PlatformError,
    PlatformServerError,
    PlatformUnavailableError,
    RateLimitError,
    UndeliverableError,
)

BUTTONS = (Button("Approve", "yes:1", is_primary=True), Button("Refuse", "no:1"))
SPECIAL_CHARS_TEXT = "a < b && *c* _d_ `e` <@U1> @everyone https://example.com/?a=1&b=2 é 😀\nnext"
PLAIN_TEXT = "é 😀 1 + 1 = 2\nhttps://example.com/a"  # The same in every platform's markup.


async def send_reply(adapter, text, buttons=()):
    return await adapter.connection.send_message(adapter.chat_id, OutgoingMessage(text), buttons)


async def edit_reply(adapter, message_id, text):
    await adapter.connection.edit_message(adapter.chat_id, message_id, OutgoingMessage(text))


def list_texts(adapter):
    return [displayed.text for displayed in adapter.transcript]


def assert_no_secret(error, credential):
    """Check `error` and every chained error that a traceback would print."""
    while error:
        assert not any(secret in f"{error} {error!r}" for secret in credential.split())
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


async def assert_raises(adapter, error_type, call):
    with pytest.raises(error_type) as error_info:
        async with asyncio.timeout(20):
            await call
    assert str(error_info.value)
    assert_no_secret(error_info.value, adapter.bot.credential)
    return error_info.value


async def test_open_returns_bot_identity_without_receiving(adapter):
    assert await adapter.create_connection().open() == BotIdentity(adapter.bot.id, adapter.bot.name)
    assert adapter.bot.listener_count == 0
    assert adapter.server.violations == []


async def test_revoked_credential_is_rejected(adapter):
    adapter.server.revoke_credential(adapter.bot)
    await assert_raises(adapter, BotConfigurationError, adapter.create_connection().open())


@pytest.mark.parametrize("credential", ["not-a-credential", "1:a/b?c#d", "é\nè"])
async def test_malformed_credential_is_rejected(adapter, credential):
    with pytest.raises(BotConfigurationError) as error_info:
        await adapter.create_connection(credential).open()
    assert_no_secret(error_info.value, credential)


async def test_rotated_credential_keeps_bot_id(adapter):
    old_credential = adapter.bot.credential
    adapter.server.rotate_credential(adapter.bot)
    assert (await adapter.create_connection().open()).id == adapter.bot.id
    await assert_raises(adapter, BotConfigurationError, adapter.create_connection(old_credential).open())


async def test_open_without_network_raises_unavailable(adapter):
    await adapter.server.stop()
    await assert_raises(adapter, PlatformUnavailableError, adapter.create_connection().open())


@pytest.mark.parametrize("fault", ["drop", "429", "502"])
async def test_transient_fault_at_open_is_not_configuration_error(adapter, fault):
    adapter.server.inject_fault("open", fault, count=9)
    await assert_raises(
        adapter, (PlatformUnavailableError, DeliveryUnknownError), adapter.create_connection().open()
    )


@pytest.mark.usefixtures("connected_adapter")
async def test_message_arrives_as_typed(adapter):
    start_time = time.time()
    message = await adapter.send_text(SPECIAL_CHARS_TEXT)
    assert (message.chat_id, message.user_id, message.text) == (
        adapter.chat_id,
        adapter.user_id,
        SPECIAL_CHARS_TEXT,
    )
    assert (message.is_direct, message.is_human, message.is_edited, message.is_forwarded) == (
        True,
        True,
        False,
        False,
    )
    assert message.reply_to_id is None
    assert message.user_name
    assert int(start_time) <= message.sent_at <= time.time() + 1
    assert adapter.bot_actions == []


async def test_forwarded_message_is_flagged(connected_adapter):
    assert (await connected_adapter.send_text("yes", kind="forward")).is_forwarded


async def test_caption_is_not_plain_text(connected_adapter):
    message = await connected_adapter.send_text("yes", kind="photo")
    assert (message.text, message.is_plain_text) == ("yes", False)


@pytest.mark.parametrize("kind", ["group", "bot", "edit"])
@pytest.mark.usefixtures("connected_adapter")
async def test_group_bot_and_edited_messages_are_flagged_or_omitted(adapter, kind):
    adapter.server.send_text(adapter.bot, adapter.user_id, "yes", kind=kind)
    last = await adapter.send_text("last")
    assert [
        message
        for message in adapter.handler.messages
        if message.is_direct and message.is_human and not message.is_edited
    ] == [last]


@pytest.mark.usefixtures("connected_adapter")
async def test_own_messages_are_not_reported_as_human(adapter):
    await edit_reply(adapter, await send_reply(adapter, "one"), "two")
    last = await adapter.send_text("last")
    assert [
        message for message in adapter.handler.messages if message.is_human and not message.is_edited
    ] == [last]


async def test_reply_has_id_of_original(connected_adapter):
    prompt_id = await send_reply(connected_adapter, "Sure?")
    assert (await connected_adapter.send_text("yes", reply_to_id=prompt_id)).reply_to_id == prompt_id


@pytest.mark.usefixtures("connected_adapter")
async def test_message_ids_increase_in_chat_order(adapter):
    ids = [
        (await adapter.send_text("one")).id,
        await send_reply(adapter, "two"),
        (await adapter.send_text("three")).id,
    ]
    assert ids[0] < ids[1] < ids[2]


@pytest.mark.usefixtures("connected_adapter")
async def test_redelivered_message_keeps_its_id(adapter):
    first = await adapter.send_text("once")
    adapter.server.redeliver_message(adapter.bot, adapter.user_id, first.id)
    last = await adapter.send_text("last")
    assert set(adapter.handler.messages) == {first, last}


@pytest.mark.usefixtures("connected_adapter")
async def test_each_user_has_separate_chat(adapter):
    other_user_id = adapter.server.create_user()
    message = await adapter.wait_for_message(adapter.server.send_text(adapter.bot, other_user_id, "hi"))
    await adapter.connection.send_message(message.chat_id, OutgoingMessage("for the other user"))
    assert (message.user_id, list_texts(adapter)) == (other_user_id, [])
    assert [displayed.text for displayed in adapter.server.transcripts[adapter.bot.id, other_user_id]] == [
        "for the other user"
    ]


@pytest.mark.usefixtures("connected_adapter")
async def test_button_press_arrives_with_its_data(adapter):
    adapter.server.press_button(
        adapter.bot, adapter.user_id, await send_reply(adapter, "Sure?", BUTTONS), "no:1"
    )
    (press,) = await adapter.server.wait_until(lambda: adapter.handler.presses)
    assert press == ButtonPress(
        adapter.chat_id, adapter.user_id, "no:1", True, press.order_id, press.language
    )
    assert press.order_id > adapter.transcript[0].id or adapter.platform.name == "telegram"


@pytest.mark.usefixtures("connected_adapter")
async def test_button_press_without_response_gets_no_reaction(adapter):
    adapter.handler.press_response = None
    adapter.server.press_button(
        adapter.bot, adapter.user_id, await send_reply(adapter, "Sure?", BUTTONS), "yes:1"
    )
    await adapter.server.wait_until(lambda: adapter.handler.presses)
    await adapter.send_text("last")
    await send_reply(adapter, "last")
    assert adapter.bot_actions == ["send", "send"]


@pytest.mark.usefixtures("connected_adapter")
async def test_send_edit_and_delete(adapter):
    message_id = await send_reply(adapter, PLAIN_TEXT)
    assert [(displayed.id, displayed.text) for displayed in adapter.transcript] == [(message_id, PLAIN_TEXT)]
    await edit_reply(adapter, message_id, "see https://example.org")
    assert list_texts(adapter) == ["see https://example.org"]
    await adapter.connection.delete_message(adapter.chat_id, message_id)
    assert list_texts(adapter) == []


@pytest.mark.usefixtures("connected_adapter")
async def test_typing_indicator_is_sent_where_supported(adapter):
    await adapter.connection.send_typing(adapter.chat_id)
    assert adapter.bot_actions == (["typing"] if adapter.platform.typing_seconds else [])


@pytest.mark.parametrize("text", ["Sure?", "Approved."])
@pytest.mark.usefixtures("connected_adapter")
async def test_edit_removes_buttons(adapter, text):
    message_id = await send_reply(adapter, "Sure?", BUTTONS)
    assert adapter.transcript[0].buttons == {"Approve": "yes:1", "Refuse": "no:1"}
    await edit_reply(adapter, message_id, text)
    assert (adapter.transcript[0].text, adapter.transcript[0].buttons) == (text, {})


@pytest.mark.usefixtures("connected_adapter")
async def test_edit_without_change_succeeds(adapter):
    await edit_reply(adapter, await send_reply(adapter, "same"), "same")
    assert list_texts(adapter) == ["same"]


@pytest.mark.usefixtures("connected_adapter")
async def test_deleted_message_cannot_be_edited(adapter):
    message_id = await send_reply(adapter, "one")
    await adapter.connection.delete_message(adapter.chat_id, message_id)
    await assert_raises(adapter, UndeliverableError, edit_reply(adapter, message_id, "two"))


@pytest.mark.usefixtures("connected_adapter")
async def test_sends_run_concurrently(adapter):
    hold = adapter.server.inject_fault("send", "hold")
    held_send = asyncio.create_task(send_reply(adapter, "held"))
    await hold.reached.wait()
    user_ids = [adapter.server.create_user() for _ in range(20)]
    chat_ids = [
        (await adapter.wait_for_message(adapter.server.send_text(adapter.bot, user_id, "hi"))).chat_id
        for user_id in user_ids
    ]
    await asyncio.gather(
        *(adapter.connection.send_message(chat_id, OutgoingMessage("hello")) for chat_id in chat_ids)
    )
    assert [len(adapter.server.transcripts[adapter.bot.id, user_id]) for user_id in user_ids] == [1] * 20
    assert not held_send.done()
    hold.release.set()
    await held_send


FAULTS = [("drop", DeliveryUnknownError), ("lose", DeliveryUnknownError), ("429", RateLimitError)]
FAULTS += [(status, PlatformServerError) for status in ("500", "502", "503", "504")]


@pytest.mark.parametrize(("fault", "error_type"), FAULTS)
@pytest.mark.usefixtures("connected_adapter")
async def test_failed_send_is_translated_and_not_retried(adapter, fault, error_type):
    adapter.server.inject_fault("send", fault)
    await assert_raises(adapter, error_type, send_reply(adapter, "one"))
    assert len(adapter.server.get_requests("send")) == 1
    await send_reply(adapter, "two")
    assert list_texts(adapter) == (["one", "two"] if fault == "lose" else ["two"])


@pytest.mark.parametrize(("fault", "error_type"), FAULTS[:4])
@pytest.mark.usefixtures("connected_adapter")
async def test_failed_edit_is_translated(adapter, fault, error_type):
    message_id = await send_reply(adapter, "one")
    adapter.server.inject_fault("edit", fault, count=9)
    await assert_raises(adapter, error_type, edit_reply(adapter, message_id, "two"))
    assert list_texts(adapter) == ["two" if fault == "lose" else "one"]


@pytest.mark.usefixtures("connected_adapter")
async def test_rate_limit_error_has_retry_after(adapter):
    adapter.server.inject_fault("send", "429", retry_after_seconds=7)
    assert (await assert_raises(adapter, RateLimitError, send_reply(adapter, "one"))).retry_after_seconds == 7


@pytest.mark.usefixtures("connected_adapter")
async def test_send_without_network_raises_unavailable(adapter):
    await adapter.server.stop()
    await assert_raises(
        adapter, PlatformError, send_reply(adapter, "may use a pooled connection that is already closed")
    )
    await assert_raises(adapter, PlatformUnavailableError, send_reply(adapter, "one"))


@pytest.mark.usefixtures("connected_adapter")
async def test_send_to_blocked_chat_is_undeliverable(adapter):
    adapter.server.blocked_chats.add((adapter.bot.id, adapter.user_id))
    await assert_raises(adapter, UndeliverableError, send_reply(adapter, "one"))
    assert list_texts(adapter) == []


@pytest.mark.usefixtures("connected_adapter")
async def test_revocation_ends_listening_and_sending(adapter):
    adapter.server.revoke_credential(adapter.bot)
    await assert_raises(adapter, BotConfigurationError, send_reply(adapter, "one"))
    await assert_raises(adapter, BotConfigurationError, wait_for_revocation_error(adapter))


async def wait_for_revocation_error(adapter):
    """Raise the revocation error. A platform may just close the socket, and report it on the next `open`."""
    try:
        await adapter.listen_task
    except (PlatformUnavailableError, DeliveryUnknownError):
        await adapter.create_connection().open()


@pytest.mark.usefixtures("connected_adapter")
async def test_dropped_connection_is_restored_or_reported(adapter):
    await adapter.server.wait_until(lambda: adapter.bot.listener_count)
    adapter.server.drop_connections(adapter.bot)
    await adapter.server.wait_until(lambda: adapter.listen_task.done() or adapter.bot.listener_count)
    if adapter.listen_task.done():
        await assert_raises(adapter, (PlatformUnavailableError, DeliveryUnknownError), adapter.listen_task)
        await adapter.disconnect()
        await adapter.start_listening()
    assert (await adapter.send_text("still there?")).text == "still there?"


@pytest.mark.usefixtures("connected_adapter")
async def test_missed_messages_are_replayed_or_fetched(adapter):
    received = await adapter.send_text("seen")
    await adapter.disconnect()
    await adapter.server.wait_until(lambda: not adapter.bot.listener_count)
    sent_ids = [
        adapter.server.send_text(adapter.bot, adapter.user_id, f"word {number}") for number in range(230)
    ]
    await adapter.start_listening()
    fetched = list(await adapter.connection.fetch_missed_messages(adapter.chat_id, received.id))
    if not fetched:
        await adapter.wait_for_message(sent_ids[-1])
    messages = fetched or [message for message in adapter.handler.messages if message.id > received.id]
    assert [(message.id, message.text) for message in messages] == [
        (sent_id, f"word {number}") for number, sent_id in enumerate(sent_ids)
    ]
    assert {
        (message.chat_id, message.user_id, message.is_direct, message.is_human) for message in messages
    } == {(adapter.chat_id, adapter.user_id, True, True)}


@pytest.mark.usefixtures("connected_adapter")
async def test_unrecorded_message_is_not_lost(adapter):
    adapter.handler.message_error = failure = OSError("the disk is full")
    message_id = adapter.server.send_text(adapter.bot, adapter.user_id, "keep me")
    await adapter.server.wait_until(lambda: failure.__traceback__)
    await adapter.disconnect()
    adapter.handler.message_error = None
    await adapter.start_listening()
    fetched = await adapter.connection.fetch_missed_messages(adapter.chat_id, message_id - 1)
    assert (fetched[0] if fetched else await adapter.wait_for_message(message_id)).text == "keep me"


async def test_close_leaves_no_tasks(adapter):
    initial_tasks = asyncio.all_tasks()
    await adapter.start_listening()
    await adapter.server.wait_until(lambda: adapter.bot.listener_count)
    await adapter.disconnect()
    await adapter.server.wait_until(lambda: not adapter.bot.listener_count)
    await adapter.server.stop()
    if remaining_tasks := asyncio.all_tasks() - initial_tasks:
        assert (await asyncio.wait(remaining_tasks, timeout=5))[1] == set()


@pytest.mark.usefixtures("connected_adapter")
async def test_close_succeeds_in_any_state(adapter):
    await adapter.server.wait_until(lambda: adapter.bot.listener_count)
    adapter.server.drop_connections(adapter.bot, is_silent=True)
    async with asyncio.timeout(10):
        await adapter.disconnect()
        await adapter.connection.close()
        await assert_raises(adapter, PlatformError, send_reply(adapter, "too late"))
        await adapter.create_connection().close()
    assert list_texts(adapter) == []


@pytest.mark.usefixtures("connected_adapter")
async def test_close_takes_under_one_second_with_silent_peer(adapter):
    await adapter.server.wait_until(lambda: adapter.bot.listener_count)
    adapter.server.drop_connections(adapter.bot, is_silent=True)
    start_time = time.monotonic()
    await adapter.disconnect()
    assert time.monotonic() - start_time < 1
