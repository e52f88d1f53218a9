"""Size limits and timeouts for a provider's responses."""

from dataclasses import dataclass

MAX_STREAM_BYTES = 64 * 2**20  # Each token has about 300 bytes of framing.
MAX_DOCUMENT_BYTES = 4 * 2**20  # One event, one error body or one page of models.
MAX_OUTPUT_CHARS = 1_000_000  # Text, reasoning and arguments together.
MAX_TOOL_CALLS = 100
MAX_ATTACHMENT_BYTES = 20 * 2**20  # In one request. Base64 then stays below Anthropic's 32 MB.
MIN_CONTEXT_TOKENS = 16_384  # The instructions, the tools, the history and an answer.
MIN_OUTPUT_TOKENS = 500  # A balance that pays for less counts as empty.
MAX_MODEL_PAGES = 50
MAX_QUIRK_CACHE_ENTRIES = 256
# Claude's cache marker. Its default lifetime of five minutes is shorter than the usual pause in a chat.
CACHE_CONTROL = {"type": "ephemeral", "ttl": "1h"}


@dataclass(frozen=True, slots=True)
class ProviderTimeouts:
    """Only model output extends a deadline; keep-alives never do."""

    connect_seconds: float = 10
    first_token_seconds: float = 300  # A local model may have to load, then process the prompt on a CPU.
    reasoning_seconds: float = 300  # Between the first token and the start of the answer.
    next_token_seconds: float = 120
    total_seconds: float = 1200
    last_event_seconds: float = 2  # For the usage and the end of the stream, after the finish reason.
    list_models_seconds: float = 10
    check_seconds: float = 60
    transcription_seconds: float = 300
    retry_delays_seconds: tuple[float, ...] = (0.25, 1.5)  # One entry for each retry.
    max_retry_after_seconds: float = 15
