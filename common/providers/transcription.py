"""Speech to text, through the `/audio/transcriptions` route of OpenAI and compatible servers."""

import asyncio
import io
import re
from collections.abc import Sequence

import aiohttp

from common.i18n.messages import providers as messages
from common.net.http import HttpClient
from common.net.json_values import MalformedJsonError, get_field, repair_surrogates
from common.providers.errors import FailureReason, RawProviderError, parse_error_response
from common.providers.limits import ProviderTimeouts
from common.providers.openai import build_headers
from common.providers.transport import ProviderTransport
from common.providers.types import ModelEndpoint

MAX_TICKERS = 40  # Whisper reads only 224 tokens of a prompt.
VALID_TICKER = re.compile(r"[\w.^=/:!-]{1,20}")
# Servers check the filename's extension, and the platforms' names and media types are unreliable.
CONTAINERS = (
    (rb"OggS", "ogg", "audio/ogg"),
    (rb"....ftyp", "m4a", "audio/mp4"),
    (rb"\x1a\x45\xdf\xa3", "webm", "audio/webm"),
    (rb"RIFF....WAVE", "wav", "audio/wav"),
    (rb"fLaC", "flac", "audio/flac"),
    (rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", "mp3", "audio/mpeg"),
)
HINT_REJECTION = re.compile(r"keywords|language|prompt")
# The advice of these reasons is about the chat model.
REASON_REPLACEMENTS = {
    FailureReason.UNKNOWN_MODEL: FailureReason.TRANSCRIPTION_UNAVAILABLE,
    FailureReason.NOT_AN_API: FailureReason.TRANSCRIPTION_UNAVAILABLE,
    FailureReason.REQUEST_REJECTED: FailureReason.AUDIO_REJECTED,
    FailureReason.CONTEXT_OVERFLOW: FailureReason.AUDIO_REJECTED,
}

FormFields = list[tuple[str, str]]


async def transcribe_audio(
    http: HttpClient,
    endpoint: ModelEndpoint,
    audio: bytes,
    *,
    language: str = "",
    tickers: Sequence[str] = (),
) -> str:
    """Return the speech in `audio`, or "" if there is none. Raise `ProviderError` on failure.

    `endpoint.model` is the transcription model, and `language` an ISO 639-1 code or empty to detect it.
    """
    timeouts = ProviderTimeouts()
    transport = ProviderTransport(http, timeouts)
    hints = _build_hints(endpoint.model, language, tickers)
    try:
        async with asyncio.timeout(endpoint.timeout_seconds or timeouts.transcription_seconds):
            try:
                return await _request_transcript(transport, endpoint, audio, hints)
            except RawProviderError as error:
                if error.reason is not FailureReason.REQUEST_REJECTED or not (
                    hints and HINT_REJECTION.search(error.search_text)
                ):
                    raise
                return await _request_transcript(transport, endpoint, audio, [])
    except TimeoutError:
        raise RawProviderError(FailureReason.TIMEOUT).to_provider_error(endpoint) from None
    except MalformedJsonError:
        raise RawProviderError(FailureReason.TRANSCRIPTION_UNAVAILABLE).to_provider_error(endpoint) from None
    except RawProviderError as error:
        error.reason = REASON_REPLACEMENTS.get(error.reason, error.reason)
        raise error.to_provider_error(endpoint) from None


def _build_hints(model: str, language: str, tickers: Sequence[str]) -> FormFields:
    keywords = [ticker for ticker in dict.fromkeys(tickers) if VALID_TICKER.fullmatch(ticker)][:MAX_TICKERS]
    if "gpt-transcribe" in model:
        hints = [("languages[]", language), *(("keywords[]", keyword) for keyword in keywords)]
    else:
        hints = [("language", language), ("prompt", ", ".join(keywords))]
    return [(name, value) for name, value in hints if value]


def _detect_container(audio: bytes) -> tuple[str, str]:
    """Return the extension and the media type of `audio`."""
    for signature, extension, media_type in CONTAINERS:
        if re.match(signature, audio, re.DOTALL):
            return extension, media_type
    raise RawProviderError(FailureReason.AUDIO_REJECTED, messages.CAUSE_UNKNOWN_AUDIO_FORMAT())


async def _request_transcript(
    transport: ProviderTransport, endpoint: ModelEndpoint, audio: bytes, hints: FormFields
) -> str:
    extension, media_type = _detect_container(audio)
    form = aiohttp.FormData([("model", endpoint.model), *hints])
    form.add_field("file", io.BytesIO(audio), filename=f"voice.{extension}", content_type=media_type)
    url = f"{endpoint.url}/audio/transcriptions"
    response = await transport.fetch_json("POST", url, build_headers(endpoint.api_key), data=form)
    text = get_field(response, "text", str)
    if response.get("error"):  # whisper.cpp reports a failure with status 200.
        raise parse_error_response(response, 400)
    if "text" not in response:
        raise MalformedJsonError
    return " ".join(repair_surrogates(text).replace("[BLANK_AUDIO]", "").split())
