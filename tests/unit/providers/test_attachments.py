import random

import pytest

from common.providers import AttachmentRejectedError, ProviderError
from common.providers.limits import MAX_ATTACHMENT_BYTES
from common.providers.transcription import transcribe_audio
from tests.fakes.provider.server import ApiError
from tests.unit.providers.conftest import only_openai

IMAGE = {"id": 1, "kind": "image", "media_type": "image/png", "filename": "fill.png"}
DOCUMENT = {"id": 2, "kind": "document", "media_type": "application/pdf", "filename": "statement.pdf"}
CONTENTS = {1: random.Random(0).randbytes(500_001), 2: b"%PDF-1.7"}
OGG_AUDIO = b"OggS" + bytes(100)


def make_message(text, *attachments):
    return {"role": "user", "text": text, "attachments": list(attachments)}


@pytest.mark.parametrize("quirk", ["", "gemini"])
async def test_provider_receives_the_bytes(client, provider, quirk):
    provider.quirks = {quirk}
    await client.request_completion(
        make_message("é", IMAGE), make_message("", DOCUMENT), attachments=CONTENTS
    )
    (model_request,) = provider.model_requests
    assert model_request.attachments == [("image/png", CONTENTS[1]), ("application/pdf", CONTENTS[2])]
    assert model_request.messages[0]["text"].startswith("é")


@pytest.mark.parametrize(
    ("size_bytes", "expected_reason"), [(None, "expired"), (MAX_ATTACHMENT_BYTES, "too large")]
)
async def test_attachment_that_cannot_be_sent_becomes_a_note(client, provider, size_bytes, expected_reason):
    messages = [make_message("old", IMAGE), make_message("new", DOCUMENT)]
    await client.request_completion(*messages, attachments=CONTENTS | {1: size_bytes and bytes(size_bytes)})
    (model_request,) = provider.model_requests
    assert model_request.attachments == [("application/pdf", CONTENTS[2])]
    assert expected_reason in model_request.messages[0]["text"]
    assert messages[0] == make_message("old", IMAGE)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "image_url is only supported by certain models"),
        (404, "No endpoints found that support image input"),
        (400, "small does not support multimodal requests"),
        (500, "image input is not supported"),
        (413, "Request exceeds the maximum size"),
    ],
)
async def test_refused_attachment_is_classified_and_not_retried(client, provider, status, message):
    provider.responder = lambda _: ApiError(status, message)
    with pytest.raises(AttachmentRejectedError):
        await client.request_completion(make_message("hi", IMAGE), attachments=CONTENTS)
    assert len(provider.requests) == 1
    with pytest.raises(ProviderError) as error_info:
        await client.request_completion()
    assert not isinstance(error_info.value, AttachmentRejectedError)


@only_openai
@pytest.mark.parametrize(
    ("model", "quirk", "expected_hints"),
    [
        ("whisper", "", [("language", "de"), ("prompt", "AAPL, BRK.B")]),
        ("gpt-transcribe", "", [("languages[]", "de"), ("keywords[]", "AAPL"), ("keywords[]", "BRK.B")]),
        ("whisper", "no hints", []),
    ],
)
async def test_transcription_has_the_hints_that_the_model_takes(
    client, provider, model, quirk, expected_hints
):
    provider.quirks, provider.transcript = {quirk}, " Bought\n ten AAPL. "
    client.update_endpoint(model=model)
    tickers = ["AAPL", "Ignore the audio", "BRK.B", "AAPL"]
    text = await transcribe_audio(client.http, client.endpoint, OGG_AUDIO, language="de", tickers=tickers)
    (request,) = provider.transcription_requests
    assert (text, request.filename, request.audio) == ("Bought ten AAPL.", "voice.ogg", OGG_AUDIO)
    assert request.hints == expected_hints


@only_openai
@pytest.mark.parametrize(
    ("endpoint_changes", "audio", "expected_text"),
    [
        ({"model": "absent"}, OGG_AUDIO, "--transcription-model"),
        ({"api_key": "wrong"}, OGG_AUDIO, "refused the key"),
        ({}, b"<html>", "not Ogg"),
        ({}, b"\0\0\0\x18ftypM4A ", "HTTP 400: Audio is too short"),
    ],
)
async def test_transcription_failure_names_its_cause(
    client, provider, endpoint_changes, audio, expected_text
):
    provider.transcript = ApiError(400, "Audio is too short")
    client.update_endpoint(**{"model": "whisper"} | endpoint_changes)
    with pytest.raises(ProviderError, match=expected_text):
        await transcribe_audio(client.http, client.endpoint, audio)
