"""The fake provider's requests and replies, independent of the wire format."""

import asyncio
import base64
import json
import os
import re
from dataclasses import dataclass, field

SEND_TIME_LINE = re.compile(r"^\[Sent (.+)\]\n", re.MULTILINE)
MEDIA_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp", "application/pdf")


@dataclass
class ApiError(Exception):
    """An error response. `body`, if given, replaces the wire format's own error body."""

    status: int
    message: str = ""
    code: str | None = None
    body: object = None
    retry_after: object = None  # The value of the Retry-After header.
    is_violation: bool = False  # The request violated the wire format.


@dataclass
class ScriptedReply:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments). Arguments in a str are sent verbatim.
    reasoning: str = ""
    chunk_chars: int = 0  # Per delta. With 0, each text is one delta.
    delay_seconds: float = 0  # Between deltas.
    resume_event: asyncio.Event | None = None  # Awaited after `pause_after_deltas` deltas.
    pause_after_deltas: int = 1
    truncate_after_deltas: int | None = None  # The stream ends there, without its closing events.
    error: ApiError | None = None  # Replaces the closing events.
    close_event: asyncio.Event | None = None  # After its last event, the stream stays open until this is set.
    is_at_output_limit: bool = False
    usage: tuple[int, int] | None = (100, 10)  # Input and output tokens.
    cached_tokens: int = 0  # The part of the input tokens that was read from the cache.
    cost: float | None = None
    raw_chunks: list[bytes] | None = None  # Replaces the whole stream.

    def split_text(self, text):
        chunk_chars = self.chunk_chars or len(text) or 1
        return [text[start : start + chunk_chars] for start in range(0, len(text), chunk_chars)]

    def serialise_calls(self, id_prefix):
        """Return each call as a new id, its name, and its arguments as JSON text."""
        return [
            (id_prefix + os.urandom(12).hex(), name, value if isinstance(value, str) else json.dumps(value))
            for name, value in self.calls
        ]


@dataclass
class RecordedModelRequest:
    """One completion request. Timestamps are from `time.perf_counter()`.

    A message is a dict of "role" (user, assistant or tool), "text" and "calls" (name and arguments pairs).
    The send times are moved from the user messages' text to `times`.
    """

    kind: str  # "openai", "responses" or "anthropic"
    body: dict
    size_bytes: int
    received_at: float
    peer: tuple  # Identifies the connection.
    system_prompt: str = ""
    tool_names: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    times: list = field(default_factory=list)
    attachments: list = field(default_factory=list)  # Media type and bytes pairs.
    first_token_at: float | None = None
    last_token_at: float | None = None
    is_finished: bool = False  # The stream ended, or the client disconnected.

    @property
    def model(self):
        return self.body.get("model")

    def add_message(self, role, text, calls=()):
        if role == "user":
            self.times += SEND_TIME_LINE.findall(text)
            text = SEND_TIME_LINE.sub("", text)
        self.messages.append({"role": role, "text": text, "calls": list(calls)})

    def add_attachment(self, media_type, data, expected_prefix):
        require_valid(
            media_type in MEDIA_TYPES and media_type.startswith(expected_prefix), "Invalid media type."
        )
        self.attachments.append((media_type, base64.b64decode(data, validate=True)))

    def add_data_url(self, url, expected_prefix):
        header, _, data = url.partition(";base64,")
        require_valid(header.startswith("data:") and data, "Expected a base64 data URL.")
        self.add_attachment(header.removeprefix("data:"), data, expected_prefix)


def require_valid(condition, message):
    if not condition:
        raise ApiError(400, message, is_violation=True)


def validate_tool_schema(schema):
    """Apply the rules of the strictest providers."""
    require_valid(
        schema.get("type") == "object" and "properties" in schema,
        "A schema must be an object with properties.",
    )
    require_valid(not {"anyOf", "oneOf", "allOf"} & set(schema), "A schema takes no union at its top level.")
    _validate_types(schema)


def _validate_types(schema):
    branches = [branch for keyword in ("anyOf", "oneOf", "allOf") for branch in schema.get(keyword, [])]
    require_valid("$ref" not in schema, 'Unknown name "$ref" in a schema.')
    require_valid("type" in schema or branches, "A schema must have a 'type' key.")
    require_valid(schema.get("type") != "array" or "items" in schema, "An array schema is missing items.")
    if schema.get("items"):
        _validate_types(schema["items"])
    for child in [*branches, *schema.get("properties", {}).values()]:
        _validate_types(child)


def encode_event(data):
    return f"data: {json.dumps(data)}\n\n".encode()
