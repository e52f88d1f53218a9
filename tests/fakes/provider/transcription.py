"""The fake provider's `/audio/transcriptions`. The quirk "no hints" rejects `prompt` and `keywords`."""

from dataclasses import dataclass

from tests.fakes.provider.openai import build_unknown_model_error
from tests.fakes.provider.types import ApiError, require_valid

SIGNATURES = {
    "ogg": b"OggS",
    "m4a": b"ftyp",
    "webm": b"\x1a\x45\xdf\xa3",
    "wav": b"WAVE",
    "flac": b"fLaC",
    "mp3": b"",
}
WHISPER_FIELDS = {"language", "prompt"}
GPT_FIELDS = {"languages[]", "keywords[]", "prompt"}


@dataclass
class RecordedTranscription:
    model: str
    filename: str
    audio: bytes
    hints: list  # The other fields, as name and value pairs.


def parse_form(form, models, quirks):
    require_valid("model" in form and hasattr(form.get("file"), "filename"), "file and model are required.")
    if form["model"] not in models:
        raise build_unknown_model_error(form["model"])
    hints = [(name, value) for name, value in form.items() if name not in ("model", "file")]
    with form["file"].file as file:
        transcription = RecordedTranscription(form["model"], form["file"].filename, file.read(), hints)
    for name, value in hints:
        is_known = name in (GPT_FIELDS if form["model"] == "gpt-transcribe" else WHISPER_FIELDS)
        require_valid(is_known and value, f"Invalid parameter: {name}.")
        if "no hints" in quirks and not name.startswith("language"):
            raise ApiError(400, f"Unsupported parameter: '{name}'.")
    signature = SIGNATURES.get(transcription.filename.rpartition(".")[2])
    require_valid(signature is not None and signature in transcription.audio[:12], "Unsupported file format.")
    return transcription
