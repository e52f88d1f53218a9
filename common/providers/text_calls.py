"""Extracts the tool calls that a local model writes as text, when its server does not parse them.

From the first marker outside code, the text is withheld until the reply ends. A call that cannot be parsed
fails the response, so that it is never shown as an answer.
"""

import re
from typing import Any

from common.net.json_values import JsonObject, MalformedJsonError, get_field, parse_json
from common.providers.text_markers import BACKTICK_RUN, MarkerSet

TAG_PAIRS = {
    **{f"<{name}>": f"</{name}>" for name in ("tool_call", "minimax:tool_call", "seed:tool_call")},
    "<|tool_call|>": "<|/tool_call|>",  # Phi and Granite
    "[TOOL_CALLS]": "</s>",  # Mistral
}
OPENING_TAGS = MarkerSet(list(TAG_PAIRS))
# Qwen writes <function=NAME><parameter=KEY>, and MiniMax <invoke name="NAME"><parameter name="KEY">.
XML_FUNCTION = re.compile(r'<(?:function=|invoke name=")([^">\s]{1,128})"?>')
XML_PARAMETER = re.compile(r'<parameter(?:=| name=")([^">\s]{1,128})"?>')
MISTRAL_CALL = re.compile(r"([\w.-]{1,128})\[ARGS\](.*)", re.DOTALL)

TextCall = tuple[str, Any]  # The tool's name and its arguments.


class TextCallFilter:
    def __init__(self) -> None:
        self._call_chunks: list[str] = []  # Everything since the first marker.
        self._partial_tag = ""
        self._is_in_code = False
        self._is_after_backtick = False

    def feed_text(self, text: str) -> str:
        """Consume the next chunk, and return the text that can be shown now."""
        if self._call_chunks:
            self._call_chunks.append(text)
            return ""
        text, self._partial_tag = OPENING_TAGS.split_partial_marker(self._partial_tag + text)
        start_index = 0
        for match in OPENING_TAGS.pattern.finditer(text):
            self._update_code_state(text[start_index : match.start()])
            start_index = match.start()
            if not self._is_in_code:
                self._call_chunks, self._partial_tag = [text[start_index:], self._partial_tag], ""
                return text[:start_index]
        self._update_code_state(text[start_index:])
        return text

    def flush_text(self) -> tuple[str, list[TextCall]]:
        """End the reply, and return the withheld text that is no call, and the calls."""
        _, *parts = OPENING_TAGS.pattern.split("".join(self._call_chunks))
        text, calls = self._partial_tag, []
        for tag, following_text in zip(parts[::2], parts[1::2], strict=True):
            content, _, trailing_text = following_text.partition(TAG_PAIRS[tag])
            calls += _parse_calls(content.strip())
            text += trailing_text.rstrip()
        return text, calls

    def _update_code_state(self, text: str) -> None:
        if text:
            continues_run = self._is_after_backtick and text[0] == "`"
            self._is_in_code ^= (len(BACKTICK_RUN.findall(text)) - continues_run) % 2 == 1
            self._is_after_backtick = text[-1] == "`"


def _parse_calls(content: str) -> list[TextCall]:
    if XML_FUNCTION.match(content):
        _, *parts = XML_FUNCTION.split(content)
        return list(zip(parts[::2], map(_parse_xml_arguments, parts[1::2]), strict=True))
    if match := MISTRAL_CALL.fullmatch(content):
        return [(match[1], parse_json(match[2]))]
    value = parse_json(content)
    return [_parse_json_call(call) for call in (value if isinstance(value, list) else [value])]


def _parse_json_call(call: JsonObject) -> TextCall:
    name = get_field(call, "name", str)
    arguments = call.get("arguments", call.get("parameters"))
    return name, parse_json(arguments) if isinstance(arguments, str) else arguments


def _parse_xml_arguments(content: str) -> JsonObject:
    if not content.rstrip().endswith(("</function>", "</invoke>")):
        raise MalformedJsonError
    _, *parts = XML_PARAMETER.split(content)
    arguments = {}
    for name, following_text in zip(parts[::2], parts[1::2], strict=True):
        text, closing_tag, _ = following_text.partition("</parameter>")
        if not closing_tag:
            raise MalformedJsonError
        try:
            arguments[name] = parse_json(text)
        except MalformedJsonError:  # A string has no quotes.
            arguments[name] = text.strip()
    return arguments
