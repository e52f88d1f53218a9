"""Classifies a provider's failures, and converts them to errors that are safe to show."""

import math
import re
from enum import Enum

from common.errors import UserFacingError
from common.i18n import Message
from common.i18n.messages import providers as messages
from common.providers.limits import MIN_CONTEXT_TOKENS
from common.providers.types import ModelEndpoint
from common.providers.urls import get_authority

MAX_SEARCHED_CHARS = 4000
MAX_QUOTED_CHARS = 200
KEY_FRAGMENT_CHARS = 4  # Providers echo the last four characters of a key.


class FailureReason(Enum):
    """Why a request failed. Each value is the template that reports it."""

    INVALID_KEY = messages.INVALID_KEY
    FORBIDDEN = messages.FORBIDDEN
    UNKNOWN_MODEL = messages.UNKNOWN_MODEL
    TOOLS_UNSUPPORTED = messages.TOOLS_UNSUPPORTED
    NO_CREDIT = messages.NO_CREDIT
    RATE_LIMITED = messages.RATE_LIMITED
    SERVER_ERROR = messages.SERVER_ERROR
    CONTEXT_OVERFLOW = messages.CONTEXT_OVERFLOW
    CONTEXT_TOO_SMALL = messages.CONTEXT_TOO_SMALL
    ATTACHMENT_REJECTED = messages.ATTACHMENT_REJECTED
    WORKSPACE_REQUIRED = messages.WORKSPACE_REQUIRED
    REQUEST_REJECTED = messages.REQUEST_REJECTED
    UNREACHABLE = messages.UNREACHABLE
    NOT_AN_API = messages.NOT_AN_API
    REDIRECT = messages.REDIRECT
    TIMEOUT = messages.TIMEOUT
    CONNECTION_LOST = messages.CONNECTION_LOST
    STOPPED_EARLY = messages.STOPPED_EARLY
    MALFORMED_RESPONSE = messages.MALFORMED_RESPONSE
    RESPONSE_TOO_LARGE = messages.RESPONSE_TOO_LARGE
    INVALID_TOOL_CALL = messages.INVALID_TOOL_CALL
    TRUNCATED_TOOL_CALL = messages.TRUNCATED_TOOL_CALL
    REASONING_LIMIT = messages.REASONING_LIMIT
    TRANSCRIPTION_UNAVAILABLE = messages.TRANSCRIPTION_UNAVAILABLE
    AUDIO_REJECTED = messages.AUDIO_REJECTED


# Their templates advise sending the message again.
_RETRY_REASONS = (
    FailureReason.RATE_LIMITED,
    FailureReason.SERVER_ERROR,
    FailureReason.TIMEOUT,
    FailureReason.CONNECTION_LOST,
    FailureReason.STOPPED_EARLY,
    FailureReason.MALFORMED_RESPONSE,
    FailureReason.INVALID_TOOL_CALL,
)


class ProviderError(UserFacingError):
    """The model request failed, and none of its tool calls may run."""

    def __init__(self, message: Message, *, http_status: int = 0, is_cleartext_refusal: bool = False) -> None:
        super().__init__(message)
        self.http_status = http_status  # 0 if the failure was not an HTTP error response.
        self.is_cleartext_refusal = is_cleartext_refusal

    @property
    def reason(self) -> FailureReason:
        return FailureReason(self.code)

    @property
    def advises_retry(self) -> bool:
        return self.reason in _RETRY_REASONS


class RequestRejectedError(ProviderError):
    """The content of the request may be the cause."""


class ContextOverflowError(RequestRejectedError):
    """The request exceeds the model's context window."""


class AttachmentRejectedError(RequestRejectedError):
    """The model cannot read an image or a document of the request."""


ERROR_CLASSES = {
    FailureReason.ATTACHMENT_REJECTED: AttachmentRejectedError,
    FailureReason.CONTEXT_TOO_SMALL: ContextOverflowError,
    FailureReason.CONTEXT_OVERFLOW: ContextOverflowError,
    FailureReason.REQUEST_REJECTED: RequestRejectedError,
    FailureReason.FORBIDDEN: RequestRejectedError,
}
TRANSIENT_REASONS = {
    FailureReason.RATE_LIMITED,
    FailureReason.SERVER_ERROR,
    FailureReason.UNREACHABLE,
    FailureReason.CONNECTION_LOST,
}
MODEL_ADVICE = {
    "provider": messages.CHANGE_PROVIDER_MODEL,
    "persona": messages.CHANGE_PERSONA_MODEL,
    "binding": messages.CHANGE_BINDING_MODEL,
    "chat": messages.CHANGE_CHAT_MODEL,
}
CONTENT_FILTER_PATTERN = re.compile("filter|refusal|safety|sensitive", re.IGNORECASE)

# Vendors use different statuses for one failure, so the error text is matched first. The first match applies.
ERROR_PATTERNS = {
    FailureReason.WORKSPACE_REQUIRED: r"anthropic-workspace-id",
    FailureReason.NO_CREDIT: (
        r"insufficient.(quota|balance|credit|funds)|credit balance|billing_error|out of credits"
        r"|spend(ing)?.limit|specified api usage limits"
    ),
    FailureReason.RATE_LIMITED: r"rate.limit|too many requests|resource_exhausted",
    FailureReason.CONTEXT_TOO_SMALL: r"no user query found",  # Ollama dropped the last message too.
    FailureReason.CONTEXT_OVERFLOW: (
        r"context.(length|size|window|limit)|(prompt|input) is too long|maximum prompt length"
        r"|input token count|reduce the length|model token limit|range of input length|request_too_large"
    ),
    FailureReason.INVALID_KEY: (
        r"valid.(x-)?api.key|incorrect.api.key|api.key.(not.valid|invalid|expired)|authentication_error"
    ),
    FailureReason.TOOLS_UNSUPPORTED: (
        r"support tool|tools? (use |calling )?(is|are) not supported|--jinja|auto-tool-choice"
    ),
    FailureReason.UNKNOWN_MODEL: (
        r"model.not.(found|exist)|(invalid|unknown|no such).model|not a valid model|^model: "
        r"|\bmodel(\b|s/).{0,120}not (found|exist)|no endpoints found|deploymentnotfound|decommissioned"
    ),
}
REASONS_BY_STATUS = {
    401: FailureReason.INVALID_KEY,
    402: FailureReason.NO_CREDIT,
    403: FailureReason.FORBIDDEN,
    404: FailureReason.NOT_AN_API,
    405: FailureReason.NOT_AN_API,
    408: FailureReason.SERVER_ERROR,
    413: FailureReason.CONTEXT_OVERFLOW,
    429: FailureReason.RATE_LIMITED,
    501: FailureReason.NOT_AN_API,
}


class RawProviderError(Exception):
    """A failure before redaction. It must not leave this package: the provider's text may contain the key."""

    def __init__(
        self, reason: FailureReason, cause: Message | str = "", *, search_text: str = "", http_status: int = 0
    ) -> None:
        super().__init__(reason.name)
        self.reason = reason
        self.cause = cause  # A string is redacted before it is shown.
        self.search_text = search_text  # The whole error in lowercase. It is matched, and never shown.
        self.http_status = http_status
        self.retry_after_seconds = 0.0

    def to_provider_error(self, endpoint: ModelEndpoint) -> ProviderError:
        cause = _redact_key(self.cause, endpoint.api_key) if isinstance(self.cause, str) else self.cause
        message = self.reason.value(
            name=endpoint.name,
            model=endpoint.model,
            host=get_authority(endpoint.url),
            detail=messages.DETAIL(cause=cause) if cause else "",
            context_tokens=MIN_CONTEXT_TOKENS,
            model_advice=MODEL_ADVICE[endpoint.model_source.level](
                name=endpoint.model_source.name or endpoint.name
            ),
            retry_advice=_build_retry_advice(math.ceil(self.retry_after_seconds)),
        )
        is_filtered = self.reason is FailureReason.STOPPED_EARLY and CONTENT_FILTER_PATTERN.search(
            str(self.cause)
        )
        error_class = RequestRejectedError if is_filtered else ERROR_CLASSES.get(self.reason, ProviderError)
        return error_class(
            message, http_status=self.http_status, is_cleartext_refusal=cause == messages.CAUSE_CLEARTEXT()
        )


def parse_error_response(body: object, http_status: int = 0) -> RawProviderError:
    """Classify an error in any vendor's format. `http_status` is 0 for an error inside a 200 response."""
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    message = (error.get("message") or error.get("detail")) if isinstance(error, dict) else error
    cause = message if isinstance(message, str) else ""
    cause = _get_upstream_message(error) or cause
    search_text = f"{cause[:MAX_SEARCHED_CHARS]} {str(error)[:MAX_SEARCHED_CHARS]}".lower()
    if http_status:
        status = http_status
        cause = f"HTTP {http_status}: {cause}" if cause else f"HTTP {http_status}"
    elif isinstance(error, dict) and isinstance(error.get("code"), int):
        status = error["code"]
    else:
        status = (
            400 if re.search("invalid_(request|prompt|image)|content_(filter|policy)", search_text) else 500
        )
    reason = _classify_error(status, search_text)
    return RawProviderError(reason, cause, search_text=search_text, http_status=http_status)


def _get_upstream_message(error: object) -> str:
    """Return the cause that OpenRouter wraps in "Provider returned error", or an empty string."""
    metadata = error.get("metadata") if isinstance(error, dict) else None
    raw_error = metadata.get("raw") if isinstance(metadata, dict) else None
    if not isinstance(raw_error, str):
        return ""
    match = re.search(r'"message":\s*"((?:[^"\\]|\\.)+)"', raw_error[:MAX_SEARCHED_CHARS])
    return match[1] if match else raw_error


def _classify_error(status: int, search_text: str) -> FailureReason:
    if status not in (402, 413):
        for reason, pattern in ERROR_PATTERNS.items():
            if (status != 429 or reason is FailureReason.NO_CREDIT) and re.search(pattern, search_text):
                return reason
    default_reason = FailureReason.SERVER_ERROR if status >= 500 else FailureReason.REQUEST_REJECTED
    return REASONS_BY_STATUS.get(status, default_reason)


def _build_retry_advice(delay_seconds: int) -> Message:
    if not delay_seconds:
        return messages.RETRY_SOON()
    if delay_seconds < 120:
        return messages.RETRY_IN_SECONDS(seconds=delay_seconds)
    return messages.RETRY_IN_MINUTES(minutes=math.ceil(delay_seconds / 60))


def _redact_key(text: str, api_key: str) -> str:
    """Reduce `text` to one short printable line, without any word that contains a fragment of `api_key`."""
    length = min(KEY_FRAGMENT_CHARS, len(api_key))
    fragments = {api_key[start : start + length] for start in range(len(api_key) - length + 1) if api_key}
    words = "".join(char if char.isprintable() else " " for char in text[:MAX_SEARCHED_CHARS]).split()
    line = " ".join(
        "…" if "**" in word or any(fragment in word for fragment in fragments) else word for word in words
    )
    return line.rstrip(".") if len(line) <= MAX_QUOTED_CHARS else f"{line[:MAX_QUOTED_CHARS]}…"
