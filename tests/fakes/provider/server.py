"""A strict fake model provider that implements the three wire formats and returns scripted replies."""

import asyncio
import inspect
import json
import time
from collections import deque
from functools import partial

from aiohttp import web

from tests.fakes.provider import anthropic, openai, responses, transcription
from tests.fakes.provider.types import ApiError, RecordedModelRequest, ScriptedReply
from tests.fakes.server import FakeServer

__all__ = ["ApiError", "FakeProvider", "RecordedModelRequest", "ScriptedReply"]

WIRE_FORMATS = {"openai": openai, "responses": responses, "anthropic": anthropic}
DEFAULT_TEXT = "Hello from the model."
BYTES_PER_TOKEN = 4


class FakeProvider(FakeServer):
    """Its operations are "complete", "models" and "transcribe". Each format lists its `quirks`.

    All support "no tools", "no vision" and "no pdf", and two servers:
    - "llama.cpp": the model list needs no key, any model name is accepted, and an overflow has its own body.
    - "ollama": an overflow is accepted, and /api/ps has the context size unless the server is also "proxied".
    """

    def __init__(self, api_key="sk-mock-7Qw4Zx9Lm2Vb", models=("small", "large")):
        super().__init__()
        self.api_key = api_key  # If empty, any key is accepted.
        self.models = list(models)
        self.context_tokens = 1_000_000
        self.page_size = 1000
        self.quirks = set()
        self.responder = lambda model_request: DEFAULT_TEXT  # Used when no reply is queued. May be async.
        self.model_requests = []  # The completion requests that passed validation.
        self.model_fields = {}  # More fields for the model list, by model.
        self.transcript = "Hello from the microphone."  # Or an `ApiError`.
        self.transcription_models = ["whisper", "gpt-transcribe"]
        self.transcription_requests = []
        self._reply_queue = deque()
        router = self.application.router
        router.add_post("/v1/chat/completions", partial(self._handle_completion, "openai"))
        router.add_post("/v1/messages", partial(self._handle_completion, "anthropic"))
        router.add_post("/v1/responses", partial(self._handle_completion, "responses"))
        router.add_post("/v1/audio/transcriptions", self._handle_transcription)
        router.add_get("/v1/models", self._handle_model_list)
        router.add_get("/api/ps", self._handle_loaded_models)

    @property
    def url(self):
        return f"{self.origin}/v1"

    def enqueue_replies(self, *replies):
        """Queue `replies`, each a str, a `ScriptedReply` or an `ApiError`."""
        self._reply_queue.extend(replies)

    def build_fault_response(self, fault):
        retry_after = super().build_fault_response(fault).headers.get("Retry-After")
        raise ApiError(int(fault.kind), "An injected fault.", retry_after=retry_after)

    async def create_completion_response(self, request, model_request):
        """Validate and record `model_request`, and respond with the next reply."""
        wire_format = WIRE_FORMATS[model_request.kind]
        is_llama = "llama.cpp" in self.quirks
        if model_request.model not in self.models and not is_llama:
            raise wire_format.build_unknown_model_error(model_request.model)
        wire_format.parse_request(model_request, self.quirks)
        self._check_capabilities(model_request)
        attachment_bytes = sum(len(content) * 4 // 3 for _, content in model_request.attachments)
        token_count = (model_request.size_bytes - attachment_bytes) // BYTES_PER_TOKEN
        if token_count > self.context_tokens and "ollama" not in self.quirks:
            build_error = _build_llama_overflow_error if is_llama else wire_format.build_overflow_error
            raise build_error(token_count, self.context_tokens)
        self.model_requests.append(model_request)
        self.notify_waiters()
        reply = self._reply_queue.popleft() if self._reply_queue else self.responder(model_request)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, ApiError):
            raise reply
        reply = ScriptedReply(reply) if isinstance(reply, str) else reply
        if not model_request.body.get("stream") or "no streaming" in self.quirks:
            return web.json_response(wire_format.build_response_body(model_request, reply))
        return await self._stream_reply(request, model_request, reply)

    def _check_capabilities(self, model_request):
        media_types = {media_type for media_type, _ in model_request.attachments}
        if "no tools" in self.quirks and model_request.tool_names:
            raise ApiError(400, f"{model_request.model} does not support tools")
        if "no vision" in self.quirks and media_types:
            raise ApiError(400, "Invalid content type. image_url is only supported by certain models.")
        if "no pdf" in self.quirks and "application/pdf" in media_types:
            raise ApiError(400, "invalid message format")

    async def _handle_loaded_models(self, _request):
        models = [{"name": f"{model}:latest", "context_length": self.context_tokens} for model in self.models]
        if "ollama" not in self.quirks or "proxied" in self.quirks:
            raise web.HTTPNotFound
        return web.json_response({"models": models})

    async def _handle_transcription(self, request):
        form = await request.post()

        async def respond():
            self.transcription_requests.append(
                transcription.parse_form(form, self.transcription_models, self.quirks)
            )
            if isinstance(self.transcript, ApiError):
                raise self.transcript
            return web.json_response({"text": self.transcript})

        try:
            return await self._serve_authorized(
                request, openai, "transcribe", {"model": form.get("model")}, respond
            )
        finally:
            form["file"].file.close()

    async def _serve_authorized(self, request, wire_format, operation, payload, respond):
        async def authorize_and_respond():
            is_public = operation == "models" and "llama.cpp" in self.quirks
            wire_format.authorize_request(request.headers, "" if is_public else self.api_key)
            return await respond()

        try:
            return await self.serve_request(request, operation, payload, authorize_and_respond)
        except ApiError as error:
            if error.is_violation:
                self.violations.append(error.message)
            headers = {} if error.retry_after is None else {"Retry-After": str(error.retry_after)}
            body = error.body or wire_format.build_error_body(error)
            return web.json_response(body, status=error.status, headers=headers)

    async def _handle_model_list(self, request):
        wire_format = WIRE_FORMATS["anthropic" if "anthropic-version" in request.headers else "openai"]

        async def respond():
            page = wire_format.build_model_list(self.models, request.query, self.page_size)
            page["data"] = [model | self.model_fields.get(model["id"], {}) for model in page["data"]]
            return web.json_response(page)

        return await self._serve_authorized(request, wire_format, "models", dict(request.query), respond)

    async def _handle_completion(self, kind, request):
        received_at, peer = time.perf_counter(), request.transport.get_extra_info("peername")
        raw_body = await request.read()
        model_request = RecordedModelRequest(kind, json.loads(raw_body), len(raw_body), received_at, peer)
        respond = partial(self.create_completion_response, request, model_request)
        return await self._serve_authorized(
            request, WIRE_FORMATS[kind], "complete", model_request.body, respond
        )

    async def _stream_reply(self, request, model_request, reply):
        wire_format = WIRE_FORMATS[model_request.kind]
        opening, deltas, closing = wire_format.build_stream(model_request, reply, self.quirks)
        if reply.raw_chunks is not None:
            opening, deltas, closing = b"", reply.raw_chunks, b""
        if reply.error:
            closing = wire_format.encode_error_event(reply.error)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await response.prepare(request)
            await response.write(opening)
            for sent_count in range(len(deltas) + 1):
                if reply.resume_event and sent_count == min(reply.pause_after_deltas, len(deltas)):
                    await reply.resume_event.wait()
                max_deltas = reply.truncate_after_deltas
                if max_deltas is not None and sent_count == min(max_deltas, len(deltas)):
                    return response
                if sent_count == len(deltas):
                    break
                if reply.delay_seconds and sent_count:
                    await asyncio.sleep(reply.delay_seconds)
                model_request.last_token_at = time.perf_counter()
                model_request.first_token_at = model_request.first_token_at or model_request.last_token_at
                await response.write(deltas[sent_count])
                if not sent_count:
                    self.notify_waiters()
            if reply.close_event:
                await response.write(closing)
                await reply.close_event.wait()
                closing = b""
            await response.write_eof(closing)
        except ConnectionError:
            pass  # The client disconnected.
        finally:
            model_request.is_finished = True
            self.notify_waiters()
        return response


def _build_llama_overflow_error(token_count, context_tokens):
    message = f"request ({token_count} tokens) exceeds the available context size ({context_tokens} tokens)"
    return ApiError(
        400, body={"error": {"code": 400, "message": message, "type": "exceed_context_size_error"}}
    )
