"""What a provider's base URL says about it."""

import re

OPENAI_HOST = re.compile(r"([\w-]+\.)?api\.openai\.com")
AZURE_DOMAINS = (".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com")
ENDPOINT_SUFFIX = re.compile(r"/(?:chat/completions|messages|models|responses|audio/transcriptions)$")


def get_authority(url: str) -> str:
    """Return the host and port of `url`, which need not be valid."""
    return url.partition("//")[2].split("/")[0].rpartition("@")[2]


def is_azure(url: str) -> bool:
    return _get_host(url).endswith(AZURE_DOMAINS)


def prefers_responses(url: str) -> bool:
    """Return whether the server's current models take tools only in the Responses format."""
    return is_azure(url) or bool(OPENAI_HOST.fullmatch(_get_host(url)))


def normalise_base_url(origin: str, path: str) -> str:
    """Return the base URL of a model API.

    An endpoint's URL determines its base exactly. Any other path gets /v1 unless it has a version.
    """
    path = path.rstrip("/")
    if is_azure(origin) and (path in ("", "/v1") or path.startswith("/openai")):
        return f"{origin}/openai/v1"
    base_path = ENDPOINT_SUFFIX.sub("", path)
    return origin + (base_path if base_path != path or re.search(r"/v\d", base_path) else f"{base_path}/v1")


def suggest_transcription_model(url: str) -> str | None:
    host = _get_host(url)
    if OPENAI_HOST.fullmatch(host):
        return "gpt-transcribe"
    return "whisper-large-v3-turbo" if host == "api.groq.com" else None


def _get_host(url: str) -> str:
    return get_authority(url).partition(":")[0].lower()
