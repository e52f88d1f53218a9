"""Parses a posted form, detects its changed fields, and decides which values may be displayed again."""

import asyncio
import hashlib
from dataclasses import dataclass, field

from aiohttp import web

from common.admin.operations import persona_export, validation
from common.secrets import redact_secrets

SECRET_FIELD = "secret"


class InvalidFormError(Exception):
    """The request body is not a form that a page of the console sends."""


@dataclass(frozen=True)
class Form:
    fields: dict[str, str] = field(default_factory=dict, repr=False)
    upload: bytes = field(default=b"", repr=False)

    def __getitem__(self, name: str) -> str:
        return self.fields.get(name, "")

    @property
    def secret(self) -> str | None:
        return self[SECRET_FIELD] if self[SECRET_FIELD].strip() else None

    def get_changed_fields(self, *names: str) -> dict[str, str]:
        """Return the fields in `names` that differ from what the page displayed.

        Only these are stored, so that a stale page does not overwrite a change that was made elsewhere.
        """
        return {
            name: self[name]
            for name in names
            if self.fields.get(f"was-{name}") != compute_fingerprint(self[name])
        }

    def get_display_value(self, name: str) -> str:
        """Return the value to display after an error. It excludes a secret, even one in the wrong field."""
        value = self[name]
        if name == "prompt" and len(value.split()) > 2:  # A false positive must not discard a long text.
            return redact_secrets(value)
        is_copy_of_secret = self.secret is not None and self.secret.strip() == value.strip()
        is_url_with_secret = name == "url" and any(delimiter in value for delimiter in "@?#")
        if is_copy_of_secret or is_url_with_secret or validation.is_secret_like(value):
            return ""
        return redact_secrets(value)


def compute_fingerprint(value: object) -> str:
    """Hash the displayed `value` of a field. Line breaks are normalised, because browsers rewrite them."""
    lines = str(value).strip().splitlines()
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:16]


async def read_form(request: web.Request) -> Form:
    try:
        form_data = await request.post()
    except web.HTTPRequestEntityTooLarge:
        raise InvalidFormError(
            f"That is over {persona_export.MAX_EXPORT_BYTES >> 20} MiB. Send a smaller file."
        ) from None
    except (ValueError, LookupError):
        raise InvalidFormError(
            "The form data is incomplete or malformed. Reload the page and send it again."
        ) from None
    upload = form_data.get("file")
    return Form(
        {name: value for name, value in form_data.items() if isinstance(value, str)},
        await asyncio.to_thread(upload.file.read) if isinstance(upload, web.FileField) else b"",
    )
