"""Parsing of user input: replies to an approval prompt, commands and pairing codes."""

import string
from dataclasses import replace

from hypothesis import example, given
from hypothesis import strategies as st

from common.adapter import IncomingMessage
from common.approval.replies import PendingPrompt, ReplyKind, classify_reply
from common.commands import registry
from common.gate.rules import is_direct_message
from common.state.pairing import extract_code

APPROVAL_WORDS = ("yes", "y", "ok", "okay", "approve", "oui", "go")
MENU_COMMANDS = [name for name, _ in registry.list_menu_entries()]
PROMPT = PendingPrompt(message_ids=(10, 11), shown_at=100.0, needs_guard=False)

spaces = st.text(" \t\r\n\u00a0", max_size=3)
digits = st.text(string.digits, min_size=6, max_size=6)


def vary_case(words):
    return st.sampled_from(words).flatmap(
        lambda word: st.tuples(*(st.sampled_from([char, char.upper()]) for char in word)).map("".join)
    )


def join_texts(*strategies):
    return st.tuples(*strategies).map("".join)


def mix_fragments(*fragments):
    """Return a strategy for near misses of valid input."""
    return st.lists(st.sampled_from(fragments) | st.characters(), max_size=5).map("".join)


def make_message(text):
    return IncomingMessage(id=12, chat_id="1", user_id="1", user_name="Owner", text=text, sent_at=0)


approvals = join_texts(spaces, vary_case(APPROVAL_WORDS), st.sampled_from(["", ".", "!", " !"]), spaces)


@given(approvals)
def test_every_variant_of_an_approval_word_approves(text):
    assert classify_reply(make_message(text), PROMPT, 100) is ReplyKind.APPROVAL


@given(st.none() | mix_fragments(*APPROVAL_WORDS, "no", "not ", " ", ".", "!", "?", "\n", "\u200b"))
@example("yeſ")
@example("o\u212a")
@example("ｙｅｓ")
@example("yes!!")
@example("yes\nno")
def test_any_other_text_refuses(text):
    word = (text or "").strip()
    word = word[:-1].rstrip() if word.endswith((".", "!")) else word
    is_approval = word.isascii() and word.lower() in APPROVAL_WORDS
    assert classify_reply(make_message(text), PROMPT, 100) is (
        ReplyKind.APPROVAL if is_approval else ReplyKind.REFUSAL
    )


@given(approvals, st.sampled_from([10, 11, None]), st.integers(0, 9), st.floats(0, 0.999))
def test_ambiguous_forwarded_or_edited_word_does_not_approve(text, reply_to_id, earlier_id, delay_seconds):
    valid_reply = replace(make_message(text), reply_to_id=reply_to_id)
    guarded_prompt = replace(PROMPT, needs_guard=True)
    assert classify_reply(valid_reply, guarded_prompt, 101) is ReplyKind.APPROVAL
    assert classify_reply(valid_reply, guarded_prompt, 100 + delay_seconds) is ReplyKind.AMBIGUOUS
    assert classify_reply(replace(valid_reply, id=earlier_id), PROMPT, 101) is ReplyKind.AMBIGUOUS
    assert classify_reply(valid_reply, replace(PROMPT, message_ids=(10, 11, 13)), 101) is ReplyKind.AMBIGUOUS
    assert classify_reply(replace(valid_reply, reply_to_id=earlier_id), PROMPT, 101) is ReplyKind.AMBIGUOUS
    assert classify_reply(replace(valid_reply, is_forwarded=True), PROMPT, 101) is ReplyKind.REFUSAL
    assert classify_reply(replace(valid_reply, is_edited=True), PROMPT, 101) is ReplyKind.REFUSAL


@given(spaces, st.sampled_from("/!"), vary_case(MENU_COMMANDS), spaces, st.text())
def test_command_parses_in_any_variant_unless_forwarded(indent, prefix, name, separator, argument):
    message = make_message(f"{indent}{prefix}{name} {separator}{argument}")
    is_sentence = prefix == "!" and argument.split() and not registry.COMMANDS[name.lower()].accepts_argument
    command = registry.ChatCommand(name.lower(), " ".join(argument.split()))
    assert registry.parse_command(message) == (None if is_sentence else command)
    assert registry.parse_command(replace(message, is_forwarded=True)) is None


@given(st.none() | mix_fragments("/", "!", "/", "new", "lock", "stop", "api", " ", ".", "\n"))
@example("/api/todos is empty")
@example("!important")
@example("please /lock")
def test_only_the_first_word_can_be_a_command(text):
    if command := registry.parse_command(make_message(text)):
        first_word = text.split()[0].lower()
        assert first_word[0] in "/!"
        assert first_word[1:].rstrip(".!") == command.name
        assert first_word[0] == "/" or command.name in (*MENU_COMMANDS, "start")


@given(digits, spaces, st.sampled_from(["{}", "/start {}", "!START  {}", "`{}`", "**{}**", "{}."]), st.data())
def test_code_is_extracted_from_each_format(code, space, template, data):
    separator = data.draw(st.sampled_from(["", " ", "-", "\u00a0"]))
    assert extract_code(space + template.format(code[:3] + separator + code[3:]) + space) == code


@given(st.none() | mix_fragments("123", "456", "123456", "7", " ", "-", "/start ", "code ", "\n", "١٢٣"))
@example("123456 654321")
@example("1234567")
def test_message_contains_at_most_one_code(text):
    if code := extract_code(text):
        assert len(code) == 6
        assert [char for char in text if char.isnumeric()] == list(code)
        assert code.isascii()


def test_bot_message_fails_the_direct_message_check():
    message = make_message("yes")
    assert is_direct_message(message)
    assert not is_direct_message(replace(message, is_human=False))
