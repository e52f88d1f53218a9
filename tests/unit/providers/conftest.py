import dataclasses

import pytest

from common.conversation import ToolDefinition
from common.net.http import HttpClient
from common.providers import CompletionRequest, ModelClient, ModelEndpoint
from common.providers.limits import ProviderTimeouts
from common.providers.types import Quirk
from tests.fakes.provider.server import FakeProvider

READ_TOOL = ToolDefinition(
    "otw_read", "Reads a path.", {"type": "object", "properties": {"path": {"type": "string"}}}, True
)
only_openai = pytest.mark.parametrize("kind", ["openai"])
only_responses = pytest.mark.parametrize("kind", ["responses"])
only_anthropic = pytest.mark.parametrize("kind", ["anthropic"])


class ResponsesClient(ModelClient):
    """Starts with the Responses format, as the client does for OpenAI's own host."""

    def _get_quirks(self, endpoint):
        return super()._get_quirks(endpoint) | (
            {Quirk.REQUIRES_RESPONSES} if endpoint.kind == "openai" else set()
        )


class ProviderHarness:
    """A real `ModelClient` and one endpoint. It records the text chunks and usage of the last completion."""

    def __init__(self, http, endpoint, is_responses):
        self.http = http
        self.endpoint = endpoint
        self._is_responses = is_responses
        self.text_chunks, self.usage_reports = [], []
        self.set_timeouts()

    def set_timeouts(self, **overrides):
        timeouts = ProviderTimeouts(**{"retry_delays_seconds": (0, 0)} | overrides)
        self.model_client = (ResponsesClient if self._is_responses else ModelClient)(self.http, timeouts)

    def update_endpoint(self, **changes):
        self.endpoint = dataclasses.replace(self.endpoint, **changes)

    async def list_models(self):
        return await self.model_client.list_models(self.endpoint)

    async def check_endpoint(self):
        await self.model_client.check_endpoint(self.endpoint)

    async def request_completion(
        self, *messages, tools=(READ_TOOL,), system_prompt="Be brief.", attachments=None
    ):
        """Request a completion of `messages`, in which a str is a user message."""
        messages = [
            {"role": "user", "text": message} if isinstance(message, str) else message
            for message in messages or ["hi"]
        ]
        self.text_chunks, self.usage_reports = [], []
        request = CompletionRequest(system_prompt, tools, messages, (attachments or {}).get)
        completion = await self.model_client.complete(
            self.endpoint, request, self.text_chunks.append, self.usage_reports.append
        )
        assert "".join(self.text_chunks) == completion.message["text"]
        return completion

    async def run_round(self, *messages, **options):
        """Return `messages`, followed by the model's next message and a result for each of its calls."""
        message = (await self.request_completion(*messages, **options)).message
        results = [
            {"role": "tool", "call_id": call["id"], "text": "[]", "failed": False}
            for call in message["calls"]
        ]
        return [*messages, message, *results]


@pytest.fixture(params=["openai", "responses", "anthropic"])
def kind(request):
    return request.param


@pytest.fixture
async def provider():
    async with FakeProvider() as provider:
        yield provider
    assert provider.violations == []


@pytest.fixture
async def client(provider, kind):
    async with HttpClient() as http:
        provider_kind = "openai" if kind == "responses" else kind
        endpoint = ModelEndpoint("main", provider_kind, provider.url, provider.api_key, "small")
        yield ProviderHarness(http, endpoint, is_responses=kind == "responses")
