"""Presets for the providers that need no configuration but an API key."""

from typing import NamedTuple


class ProviderPreset(NamedTuple):
    title: str
    kind: str
    url: str
    api_keys_url: str = ""  # Empty for a self-hosted server, whose URL varies and which needs no API key.
    api_key_prefixes: tuple[str, ...] = ()  # Only those that no other service uses.

    @property
    def name(self) -> str:
        return self.title.lower()


PRESETS = (
    ProviderPreset(
        "OpenAI", "openai", "https://api.openai.com/v1", "https://platform.openai.com/api-keys", ("sk-proj-",)
    ),
    ProviderPreset(
        "Anthropic",
        "anthropic",
        "https://api.anthropic.com/v1",
        "https://console.anthropic.com/settings/keys",
        ("sk-ant-",),
    ),
    ProviderPreset(
        "OpenRouter", "openai", "https://openrouter.ai/api/v1", "https://openrouter.ai/keys", ("sk-or-",)
    ),
    ProviderPreset(
        "Gemini",
        "openai",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "https://aistudio.google.com/apikey",
        ("AIza", "AQ."),
    ),
    ProviderPreset("Ollama", "openai", "http://127.0.0.1:11434/v1"),
)


def find_key_issuer(api_key: str) -> ProviderPreset | None:
    """Return the provider that issued `api_key`, if its prefix identifies one."""
    return next((preset for preset in PRESETS if api_key.startswith(preset.api_key_prefixes)), None)
