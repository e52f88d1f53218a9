"""Puts stored images and documents into a request.

A wire format writes a placeholder for each, which becomes base64 only while the body is sent. Serialising a
20 MB file as JSON would hold several copies of it.
"""

import base64
import math
import os
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

from common.conversation import AttachmentRef, ModelMessage, omit_attachments
from common.net.json_values import JsonObject, dump_compact_json
from common.providers.errors import FailureReason, RawProviderError
from common.providers.limits import MAX_ATTACHMENT_BYTES
from common.providers.types import CompletionRequest

PLACEHOLDER_PREFIX = os.urandom(16).hex()  # Random, so that no message can contain it.
PLACEHOLDER_PATTERN = re.compile(rf"{PLACEHOLDER_PREFIX}-(\d+)".encode())
BASE64_CHUNK_BYTES = 3 * 2**16  # A multiple of 3, so that only the last chunk is padded.
REJECTION_PATTERN = re.compile(
    r"image|multimodal|\bvision|\bpdf|\bdocument\b|file(_data|.input|.content|.type|.part)|input_file|type\W+file"
)
# Vendors report a model without vision in each of these ways.
REJECTION_REASONS = {
    FailureReason.REQUEST_REJECTED,
    FailureReason.UNKNOWN_MODEL,
    FailureReason.SERVER_ERROR,
    FailureReason.NOT_AN_API,
}


def get_data_placeholder(attachment: AttachmentRef) -> str:
    return f"{PLACEHOLDER_PREFIX}-{attachment['id']}"


def get_data_url(attachment: AttachmentRef) -> str:
    return f"data:{attachment['media_type']};base64,{get_data_placeholder(attachment)}"


def load_attachments(request: CompletionRequest) -> tuple[CompletionRequest, dict[int, bytes]]:
    """Return `request` with a note for each attachment that cannot be sent, and the others' bytes by id."""
    contents: dict[int, bytes] = {}
    remaining_bytes = MAX_ATTACHMENT_BYTES
    messages: list[ModelMessage] = []
    for message in reversed(request.messages):  # The newest attachments have priority.
        if message["role"] == "user":
            for attachment in message.get("attachments", ()):
                content = request.load_attachment(attachment["id"]) if request.load_attachment else None
                if content is None:
                    message = omit_attachments(message, "it has expired", [attachment])
                elif len(content) > remaining_bytes:
                    message = omit_attachments(message, "the request would be too large", [attachment])
                else:
                    contents[attachment["id"]] = content
                    remaining_bytes -= len(content)
        messages.append(message)
    return replace(request, messages=messages[::-1]), contents


def is_attachment_rejection(error: RawProviderError) -> bool:
    """Return whether `error`, the response to a request with attachments, is caused by one of them."""
    is_mentioned = error.reason in REJECTION_REASONS and REJECTION_PATTERN.search(error.search_text)
    return bool(is_mentioned) or error.http_status == 413


class RequestBody:
    def __init__(self, body: JsonObject, contents: Mapping[int, bytes]) -> None:
        self.json_bytes = dump_compact_json(body).encode(errors="replace")
        parts = PLACEHOLDER_PATTERN.split(self.json_bytes) if contents else [self.json_bytes]
        self._json_parts = parts[::2]
        self._contents = [contents[int(attachment_id)] for attachment_id in parts[1::2]]
        base64_bytes = sum(4 * math.ceil(len(content) / 3) for content in self._contents)
        self.size_bytes = sum(map(len, self._json_parts)) + base64_bytes

    def get_content(self) -> bytes | AsyncIterator[bytes]:
        return self._iter_chunks() if self._contents else self.json_bytes

    async def _iter_chunks(self) -> AsyncIterator[bytes]:
        for json_part, content in zip(self._json_parts, [*self._contents, b""], strict=True):
            yield json_part
            for start_index in range(0, len(content), BASE64_CHUNK_BYTES):
                yield base64.b64encode(content[start_index : start_index + BASE64_CHUNK_BYTES])
