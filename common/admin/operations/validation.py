"""Validation of pasted names, text and URLs. An error never quotes its input, which may be a secret."""

import ipaddress
import re
import unicodedata
from collections.abc import Collection
from urllib.parse import urlsplit

from common.errors import UserFacingError

MAX_NAME_CHARS = 100
MAX_MODEL_CHARS = 300
MAX_URL_CHARS = 2000
MAX_TEXT_CHARS = 100_000  # A skill of this length still fits in the current turn without truncation.

# Finds a secret anywhere in a text, so it requires more characters than the platforms' credential patterns.
_KNOWN_SECRET = re.compile(
    r"otw_mcp_\w{8}|\bx(?:app|ox[a-z])-\d|\d{5}:[\w-]{30}|[\w-]{23}\.[\w-]{6}\.[\w-]{27}"
    r"|\b(?:sk-|gsk_|xai-|AIza|AQ\.)[\w-]{20}",
    re.ASCII,
)
_RANDOM_SEQUENCE = re.compile(r"(?=[A-Za-z]{0,23}\d)[A-Za-z\d]{24}")
_WHITESPACE = " \t\r\n\u00a0\ufeff\u200b"
_QUOTES = "\"'`“”‘’<>"
_HOST_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*\.?")
_LOCAL_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".home.arpa")


def is_secret_like(text: str) -> bool:
    return bool(_KNOWN_SECRET.search(text) or _RANDOM_SEQUENCE.search(text))


def redact_secret_patterns(text: str) -> str:
    """Replace whatever has the format of a secret, for an error that quotes a path which may be one."""
    return re.sub(r"[\w.:-]+", lambda match: "[secret]" if _KNOWN_SECRET.search(match[0]) else match[0], text)


def normalise_name(raw_input: str) -> str:
    """Return the key by which names are compared: it ignores case, whitespace and Unicode composition."""
    return _normalise_text(raw_input).casefold()


def parse_name(raw_input: str) -> str:
    name = _normalise_text(raw_input)
    if is_secret_like(name):
        raise UserFacingError(
            "That name looks like a secret. Give a short name, such as `main`; "
            "the secret is entered separately."
        )
    if not 0 < len(name) <= MAX_NAME_CHARS or not name.replace("\u200d", "").isprintable():
        raise UserFacingError(f"A name takes 1 to {MAX_NAME_CHARS} visible characters.")
    return name


def parse_choice(raw_input: str, options: Collection[str], label: str) -> str:
    if (choice := normalise_name(raw_input)) not in options:
        raise UserFacingError(f"There is no such {label}. Choose from: {', '.join(options)}.")
    return choice


def parse_model(raw_input: str) -> str:
    model = raw_input.strip(_WHITESPACE + _QUOTES)
    if _KNOWN_SECRET.search(model):
        raise UserFacingError(
            "That model looks like a secret. Give the model's id, as the provider lists it."
        )
    if not 0 < len(model) <= MAX_MODEL_CHARS or not model.isprintable():
        raise UserFacingError(
            f"Give the model's id as the provider lists it, in 1 to {MAX_MODEL_CHARS} characters."
        )
    return model


def validate_text(text: str, label: str) -> str:
    """Return `text` unchanged if it can be stored. `label` names it in an error."""
    if len(text) > MAX_TEXT_CHARS:
        raise UserFacingError(f"The {label} is longer than {MAX_TEXT_CHARS:,} characters. Shorten it.")
    if re.search("[\0\ud800-\udfff]", text):
        raise UserFacingError(f"The {label} holds bytes that are not text. Save it as UTF-8.")
    return text


def parse_app_url(raw_input: str) -> str:
    """Return the URL of the app's MCP endpoint. The path of any other MCP server is left unchanged."""
    origin, path = _parse_url(raw_input, "http://127.0.0.1:5454/api/mcp")
    stripped_path = path.rstrip("/")
    if stripped_path.lower() in ("", "/api", "/api/mcp"):
        return f"{origin}/api/mcp"
    return origin + (stripped_path if stripped_path.endswith("/api/mcp") else path)


def parse_provider_url(raw_input: str) -> str:
    """Return the base URL of a model API."""
    from common.providers import urls  # Its package would slow down the other commands.

    # Azure's portal shows endpoint URLs with this parameter, which the versionless API does not take.
    url = re.sub(r"\?api-version=[\w-]+$", "", raw_input.strip(_WHITESPACE + _QUOTES))
    return urls.normalise_base_url(*_parse_url(url, "https://api.openai.com/v1"))


def _normalise_text(raw_input: str) -> str:
    return unicodedata.normalize("NFC", " ".join(raw_input.strip(_WHITESPACE).split()))


def _parse_url(raw_input: str, example_url: str) -> tuple[str, str]:
    """Return the origin and the path."""
    url = raw_input.strip(_WHITESPACE + _QUOTES)
    malformed_error = UserFacingError(f"That is not an http or https URL. Give one like {example_url}.")
    if len(url) > MAX_URL_CHARS or " " in url or not url.isprintable():
        raise malformed_error
    if _KNOWN_SECRET.search(url):
        raise UserFacingError(
            f"That URL seems to hold a secret. Give one like {example_url}; the secret is entered separately."
        )
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise malformed_error from None
    if "@" in parts.netloc:
        raise UserFacingError("A URL must not hold a user name or password. Remove the part up to the @.")
    address = _parse_ip_address(host)
    if parts.scheme not in ("", "http", "https") or port == 0 or not (address or _HOST_NAME.fullmatch(host)):
        raise malformed_error
    if not parts.scheme and (host in ("http", "https") or is_secret_like(host)):
        raise malformed_error
    if parts.query or parts.fragment:
        raise UserFacingError("A URL is stored unencrypted, so it takes no ? or # part. Remove that part.")
    if parts.scheme == "http" and address and address.is_global:
        raise UserFacingError(
            "That is a public address, and http:// would expose the credential. Use https://."
        )
    is_local = not address.is_global if address else "." not in host or host.endswith(_LOCAL_DOMAINS)
    return f"{parts.scheme or ('http' if is_local else 'https')}://{parts.netloc.lower()}", parts.path


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
