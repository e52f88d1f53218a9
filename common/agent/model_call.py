"""One model request of a run: the budget, the fallback, and repetitions with less content."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from common.agent import model_selection
from common.agent.context import RunContext
from common.agent.reduction import RequestContent, iter_reductions, shrink_content
from common.conversation import ToolDefinition
from common.errors import UserFacingError
from common.i18n import Message
from common.i18n.messages import providers as messages
from common.i18n.messages.agent import DAILY_BUDGET_SPENT
from common.markup import neutralize_markers
from common.providers import (
    Completion,
    CompletionRequest,
    ContextOverflowError,
    FailureReason,
    ModelEndpoint,
    ProviderError,
    RequestRejectedError,
    TokenUsage,
)
from common.providers.fallback import FallbackClient
from common.providers.limits import MIN_CONTEXT_TOKENS
from common.state import attachments, settings, usage


class ModelCaller:
    """Serves one run. `short_system_prompt` is for a model whose context cannot hold `system_prompt`."""

    def __init__(
        self,
        run: RunContext,
        tools: Sequence[ToolDefinition],
        system_prompt: str,
        short_system_prompt: str,
    ) -> None:
        self._run, self._tools = run, tools
        self._system_prompt, self._short_system_prompt = system_prompt, short_system_prompt
        # One rejection may be transient, or caused by the new message. A second implicates the history.
        self._is_history_suspect = run.turn.was_request_rejected()
        self._pending_notices: list[Message] = []
        self._reported_notices: list[Message] = []  # Each is sent once a run.

    def pop_notices(self) -> list[Message]:
        """Return the notices of what was left out of the requests since the last call."""
        notices, self._pending_notices = self._pending_notices, []
        return notices

    async def request_completion(self, on_text: Callable[[str], None]) -> Completion:
        """Call the model. If it rejects the content, reduce that and call again."""
        run = self._run
        client = FallbackClient(run.model_client, self._select_fallback)
        content = RequestContent(self._system_prompt, run.turn.window, run.turn.messages)
        reductions: Iterator[RequestContent] | None = None
        while True:
            run.authorizer.authorize_tool_call()
            self._check_daily_budget()
            endpoint = model_selection.resolve_endpoint(run.database, run.identity.sender_id)
            try:
                completion = await client.complete(
                    endpoint, self._build_request(content), on_text, self._record_usage
                )
                break
            except RequestRejectedError as error:
                if client.has_emitted_text:
                    reduced_content = None
                elif isinstance(error, ContextOverflowError):
                    reduced_content = shrink_content(
                        content, error, run.turn.window, self._short_system_prompt
                    )
                else:
                    reductions = reductions or iter_reductions(
                        content, error, is_history_suspect=self._is_history_suspect
                    )
                    reduced_content = next(reductions, None)
                if not reduced_content:
                    run.turn.set_request_rejected(True)
                    raise
                content = reduced_content
        self._report_omissions(content, client.fallback or endpoint)
        if not client.fallback:  # What only the fallback rejects stays in the conversation.
            if self._is_history_suspect:
                run.turn.set_request_rejected(False)
            self._is_history_suspect, self._system_prompt = False, content.system_prompt
            run.turn.messages = content.current_turn
            run.turn.set_window(content.window)
        return completion

    def _build_request(self, content: RequestContent) -> CompletionRequest:
        load_attachment = partial(attachments.load_content, self._run.database, self._run.identity.sender_id)
        return CompletionRequest(
            content.system_prompt, self._tools, content.list_messages(), load_attachment=load_attachment
        )

    def _select_fallback(self, outage: ProviderError) -> ModelEndpoint | None:
        run = self._run
        run.authorizer.authorize_tool_call()
        if not (fallback := model_selection.resolve_fallback(run.database, run.identity.sender_id)):
            return None
        has_credit = outage.reason is not FailureReason.NO_CREDIT
        template = messages.FALLBACK_USED if has_credit else messages.FALLBACK_USED_WITHOUT_CREDIT
        notice = template(name=outage.message.values["name"], fallback=fallback.name, model=fallback.model)
        if notice not in self._reported_notices:
            self._reported_notices.append(notice)
            run.reply.enqueue_notice(notice)
            run.reply.begin_section(run.turn.build_url_filter())
        return fallback

    def _report_omissions(self, content: RequestContent, endpoint: ModelEndpoint) -> None:
        window = self._run.turn.window
        templates = [content.omission] if content.omission else []
        earlier_messages = (message for turn in window.visible_turns for message in turn.messages)
        if content.system_prompt != self._system_prompt:
            # Every request to this model overflows, so only its first answer in the chat has the notice.
            if not any(message.get("origin") == endpoint.origin for message in earlier_messages):
                templates.append(messages.INSTRUCTIONS_SHORTENED)
        elif not templates and window.visible_turns and not content.window.visible_turns:
            templates.append(messages.HISTORY_OVERFLOW)
        for template in templates:
            notice = template(
                name=endpoint.name,
                model=endpoint.model,
                filenames=neutralize_markers(", ".join(content.omitted_filenames)),
                context_tokens=MIN_CONTEXT_TOKENS,
            )
            if notice not in self._reported_notices:
                self._reported_notices.append(notice)
                self._pending_notices.append(notice)

    def _check_daily_budget(self) -> None:
        database, binding_id = self._run.database, self._run.identity.binding_id
        budget = settings.get_integer(database, "daily-tokens")
        if budget and usage.get_today_usage(database, binding_id).budget_tokens >= budget:
            raise UserFacingError(DAILY_BUDGET_SPENT(token_count=budget))

    def _record_usage(self, token_usage: TokenUsage) -> None:
        database, identity = self._run.database, self._run.identity
        usage.add_usage(
            database,
            identity.binding_id,
            identity.sender_id,
            token_usage.tokens,
            token_usage.cost,
            token_usage.cached_tokens,
        )
