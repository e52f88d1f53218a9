"""The turn in progress. Every call always has a result, so the stored turn is valid wherever a run ends."""

import re
from urllib.parse import unquote

from common.agent import history
from common.approval.request import normalise_request
from common.conversation import AssistantMessage, ModelMessage, ToolCall, ToolResultMessage, UserMessage
from common.errors import ToolCallError
from common.markup.links import UrlFilter
from common.mcp import ToolResult, truncate_result
from common.state import senders, turns
from common.state.database import Database

NOT_RUN_RESULT = "Not run: the run ended before this call was sent."
SUPERSEDED_RESULT = "Not run: the user sent another message first. Make the call again if it still applies."


class Turn:
    def __init__(self, database: Database, sender_id: int) -> None:
        self._database, self._sender_id = database, sender_id
        self.has_untrusted_content = senders.has_untrusted_content(database, sender_id)
        self.messages: list[ModelMessage] = []
        self.latest_message_id = 0  # The platform's id of the latest message that joined this turn.
        self._id: int | None = None
        self._window: history.ContextWindow | None = None

    @property
    def window(self) -> history.ContextWindow:
        """The earlier turns. They are loaded on first use, since most commands need none."""
        if not self._window:
            stored_turns = turns.list_context_turns(self._database, self._sender_id, history.MAX_LOADED_TURNS)
            self._window = history.ContextWindow(tuple(turn for turn in stored_turns if turn.id != self._id))
            self.set_window(self._window.trim_history())
        return self._window

    def set_window(self, window: history.ContextWindow) -> None:
        """Use `window` from now on, in later turns too."""
        if window.earlier_turns != self.window.earlier_turns:
            turns.store_compactions(self._database, self._sender_id, window.earlier_turns)
        self._window = window

    def add_user_message(self, message: UserMessage, message_id: int) -> None:
        self.messages.append(message)
        self.latest_message_id = max(self.latest_message_id, message_id)

    def add_exchange(self, request_text: str, answer_text: str) -> None:
        """Record something that ran with no model call, so that the model knows of it later."""
        self.messages.append({"role": "user", "text": request_text})
        self.messages.append({"role": "assistant", "text": answer_text, "calls": []})

    def list_context_messages(self) -> list[ModelMessage]:
        """Return the history and this turn, as the model receives them."""
        return self.window.list_messages(self.messages)

    def add_response(self, response: AssistantMessage) -> list[ToolResultMessage]:
        """Append `response` with a "not run" result for each call, and return those results."""
        result_messages: list[ToolResultMessage] = [
            {"role": "tool", "call_id": call["id"], "text": NOT_RUN_RESULT, "failed": True}
            for call in response["calls"]
        ]
        self.messages += [response, *result_messages]
        return result_messages

    def save(self) -> None:
        if self.messages:
            messages = history.compact_turn(self.messages, history.MAX_STORED_RESULT_CHARS)
            self._id = turns.store_turn(self._database, self._sender_id, self._id, messages)

    def discard_if_unanswered(self) -> None:
        """Drop a turn whose first request was rejected, since every later request would be rejected too."""
        if all(message["role"] == "user" for message in self.messages):
            self.messages = []
            if self._id:
                turns.delete_turn(self._database, self._id)

    def was_request_rejected(self) -> bool:
        """Return whether the provider rejected this conversation's latest request."""
        return senders.was_request_rejected(self._database, self._sender_id)

    def set_request_rejected(self, is_rejected: bool) -> None:
        senders.set_request_rejected(self._database, self._sender_id, is_rejected)

    def mark_untrusted_content(self) -> None:
        if not self.has_untrusted_content:
            senders.mark_untrusted_content(self._database, self._sender_id)
            self.has_untrusted_content = True

    @property
    def may_be_spoofed(self) -> bool:
        """Whether the model wrote text after untrusted content, so that the text may imitate a prompt."""
        texts = (message["text"].strip() for message in self.messages if message["role"] == "assistant")
        return self.has_untrusted_content and any(texts)

    def build_url_filter(self) -> UrlFilter:
        """After untrusted content, allow a URL as a link only if the model cannot have put data into it."""
        if not self.has_untrusted_content:
            return None
        messages = self.list_context_messages()
        user_text = "\n".join(item["text"] for item in messages if item["role"] == "user")
        result_text = "\n".join(
            item["text"] for item in messages if item["role"] == "tool" and not item["failed"]
        )
        # The app may echo a call's arguments, which the model wrote.
        calls = (call for item in messages if item["role"] == "assistant" for call in item["calls"])
        argument_text = "\n".join(map(_decode_arguments, calls))
        return lambda url: (
            url in user_text
            or (url in result_text and not any(host in argument_text for host in _list_possible_hosts(url)))
        )


def set_result(result_message: ToolResultMessage, result: ToolResult, can_truncate: bool = True) -> None:
    result_message["text"] = (
        truncate_result(result.text, history.MAX_RESULT_CHARS) if can_truncate else result.text
    )
    result_message["failed"] = result.is_error


def _decode_arguments(call: ToolCall) -> str:
    """Return the call's arguments as the app decodes them, or "" if the call was never sent."""
    try:
        return unquote(str(normalise_request(call["name"], call["arguments"]).arguments)).casefold()
    except ToolCallError:
        return ""


def _list_possible_hosts(url: str) -> list[str]:
    """List each word of `url` that may be a host. The rest of a URL is too easily encoded differently."""
    words = re.findall(r"[\w.-]+", url.casefold().split("://", 1)[-1])
    return [word for index, word in enumerate(words) if not index or "." in word]
