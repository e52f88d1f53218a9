"""One source edit for each gate check and approval rule, with the test that is expected to detect it."""

from typing import NamedTuple


class Mutant(NamedTuple):
    name: str
    file: str  # In common/.
    old: str
    new: str
    test_prefix: str  # The start of one test's name, after "test_".

    def apply(self, source):
        assert source.count(self.old) == 1, f"{self.name}: {self.old!r} must occur once in {self.file}"
        return source.replace(self.old, self.new)


RULES = "gate/rules.py"
AUTHORIZER = "gate/authorizer.py"
PAIRING = "state/pairing.py"
SESSION = "runner/session.py"
DISPATCHER = "runner/dispatcher.py"
WRITES = "agent/tools/writes.py"
REQUEST = "approval/request.py"
REPLIES = "approval/replies.py"
MANAGER = "approval/manager.py"
PROMPT = "approval/batch_prompt.py"
FORMATTING = "approval/formatting.py"
SENDER = "agent/tools/write_sender.py"
BATCH = "agent/tools/write_batch.py"
QUEUE = "agent/tools/write_queue.py"
RECOVERY = "runner/recovery.py"
WRITE_TABLE = "state/writes.py"

# fmt: off
GATE = [
    ("switch-ignored", RULES, "binding and binding.on_since is None", "False", "message_sent_while_off"),
    ("disabled-binding-served", RULES, " or binding.enabled_since is None", "", "message_sent_while_off"),
    ("external-ignored", RULES, "if not binding.is_token_external:", "if False:",
        "blocked_token_is_reported"),
    ("expiry-ignored", RULES, "binding.token_expires_at <= now", "False", "blocked_token_is_reported"),
    ("group-served", RULES, "message.is_direct and ", "", "only_direct_human"),
    ("bot-served", RULES, " and message.is_human", "", "bot_message_fails_the_direct"),
    ("unpaired-user-served", "state/senders.py", "AND user = ?", "ORDER BY user != ?",
        "unpaired_user_gets_no_reaction"),
    ("rate-ignored", RULES, "end_index - limit + 1", "0", "message_is_denied_exactly"),
    ("rate-window-never-ends", RULES, "RATE_WINDOW_SECONDS = 60", "RATE_WINDOW_SECONDS = 6000",
        "rate_limiter_accepts_below"),
    ("sent-while-off-runs", RULES, "latest_sent_at < active_since <= now", "False", "message_sent_while_off"),
    ("old-message-runs", RULES, "now - latest_sent_at > MAX_MESSAGE_AGE_SECONDS", "False",
        "messages_over_ten_minutes"),
    ("duplicate-runs", DISPATCHER, " if is_new else None", "", "redelivered_message_runs_once"),
    ("message-from-before-pairing-runs", DISPATCHER, "message.id <= sender.first_message_id", "False",
        "message_sent_before_pairing"),
    ("interrupted-job-runs-again", "state/jobs.py", "phase=JobPhase.RUNNING", "phase=JobPhase.WAITING",
        "interrupted_run_is_reported"),
    ("press-skips-gate", DISPATCHER, "is_direct=press.is_direct, is_paired=bool(sender)\n        ):",
        "is_direct=True, is_paired=True\n        ) and None:", "button_press_after_revocation"),
    ("message-skips-token", SESSION, "rules.check_token(binding, now) or age_denial", "age_denial",
        "blocked_token_is_reported"),
    ("run-skips-token", AUTHORIZER, "rules.check_token(binding, time.time())", "None",
        "gate_is_checked_between_approval"),
    ("run-skips-switches", AUTHORIZER, "rules.check_switches(binding)", "None",
        "gate_is_checked_between_approval"),
    ("run-skips-pairing", AUTHORIZER, "if not senders.is_paired(", "if False and senders.is_paired(",
        "gate_is_checked_between_approval"),
    ("no-check-before-read", "agent/tools/reads.py", "    run.authorize_call(client)\n", "",
        "gate_is_checked_between_reads"),
    ("no-check-after-approval", SENDER, "run.authorize_call(run.app.client)", "pass",
        "gate_is_checked_between_approval"),
    ("revoked-run-continues", SESSION, "self._executor.end_job(error)", "pass",
        "revocation_ends_a_run"),
    ("denial-reported-each-time", "runner/notices.py", "self._reported_reasons.add(reason)", "pass",
        "blocked_token_is_reported"),
    ("lock-does-nothing", SESSION, "set_switch(chat.database, False", "set_switch(chat.database, True",
        "lock_turns_the_switch_off"),
    ("any-code-pairs", PAIRING, "if _is_correct_code(", "if True or _is_correct_code(",
        "replaced_expired_foreign"),
    ("code-works-twice", PAIRING, 'binding_id = ?", binding.id)\n            sender_id',
        'binding_id = ?", 0)\n            sender_id', "code_works_once"),
    ("code-never-expires", PAIRING, "AND expires_at > ?", "AND ? NOT NULL", "replaced_expired_foreign"),
    ("sender-attempts-unlimited", PAIRING, "< MAX_ATTEMPTS_PER_SENDER", ">= 0", "five_wrong_codes"),
    ("total-attempts-unlimited", PAIRING, "failed_attempts.total() >= MAX_TOTAL_ATTEMPTS", "False",
        "five_wrong_codes"),
]
APPROVAL = [
    ("write-has-no-prompt", WRITES, "if not tool.is_read_only]", "if False]", "owner_reads_and_writes"),
    ("unmarked-tool-is-a-read", "mcp/client.py", '"readOnlyHint") is True', '"destructiveHint") is not True',
        "tool_without_read_only_hint"),
    ("method-not-upper-cased", REQUEST, "method.upper()", "method", "call_is_normalised"),
    ("string-body-not-parsed", REQUEST, "while isinstance(body, str):", "while False:", "call_is_normalised"),
    ("validate-only-kept", REQUEST, "arguments.pop(name, None)", "pass", "call_is_normalised"),
    ("hash-in-path-sent", REQUEST, ' and "#" in path', " and False", "call_is_normalised"),
    ("body-truncated", PROMPT, "arguments['body'])}", "arguments['body'])[:1000]}",
        "long_prompt_spans_messages"),
    ("options-not-shown", PROMPT, 'arguments.keys() <= {"method", "path", "body"}', "True",
        "displayed_prompt_parses_back"),
    ("unprintable-characters-shown-raw", FORMATTING, "not character.isprintable() or ", "",
        "displayed_prompt_parses_back"),
    ("backticks-shown-raw", FORMATTING, '"[`', '"[', "displayed_prompt_parses_back"),
    ("long-prompt-sent", PROMPT, "MAX_PROMPT_CHARS = 12_000", "MAX_PROMPT_CHARS = 1_200_000",
        "long_prompt_spans_messages"),
    ("untrusted-content-not-named", PROMPT, "* has_untrusted_content", "* 0", "prompt_warns_after_untrusted"),
    ("change-not-shown", PROMPT, "brief, *plans[0].details, ", "brief, ",
        "trade_is_closed_deleted_and_restored"),
    ("changed-row-written", SENDER, "if not await self._planner.is_unchanged(write.plan):", "if False:",
        "omitted_fields_are_kept_and_a"),
    ("unreadable-row-written", SENDER, "return WriteOutcome.UNREADABLE", "pass",
        "failed_read_after_the_approval"),
    ("row-not-locked", SENDER, "if write.plan.row_key:", "if False:", "concurrent_updates_of_one_row"),
    ("row-locked-in-one-worker-only", "state/row_locks.py", "fcntl.LOCK_EX |", "fcntl.LOCK_SH |",
        "concurrent_updates_of_one_row"),
    ("word-among-others-approves", REPLIES, "_APPROVAL_PATTERN.fullmatch(", "_APPROVAL_PATTERN.match(",
        "any_other_text_refuses"),
    ("forwarded-yes-approves", "adapter.py", "self.is_forwarded or ", "", "ambiguous_forwarded_or_edited"),
    ("edited-yes-approves", REPLIES, "REFUSAL\n    is_", "APPROVAL\n    is_",
        "ambiguous_forwarded_or_edited"),
    ("earlier-yes-approves", REPLIES, "message.id < prompt.message_ids[-1]", "False",
        "ambiguous_forwarded_or_edited"),
    ("yes-inside-prompt-approves", REPLIES, "prompt.message_ids[-1]", "prompt.message_ids[0]",
        "ambiguous_forwarded_or_edited"),
    ("reply-elsewhere-approves", REPLIES, "message.reply_to_id not in prompt.message_ids", "False",
        "ambiguous_forwarded_or_edited"),
    ("yes-in-guard-interval-approves", MANAGER, " or follows_prompt", "", "yes_for_the_previous_prompt"),
    ("yes-to-spoofed-prompt-approves", MANAGER, "may_be_spoofed or ", "", "injected_model_cannot_spoof"),
    ("any-button-counts", MANAGER, 'a button of the open prompt."""',
        '"""\n        data = f"{data.partition(chr(58))[0]}:{self._nonce}"', "button_approves_only_its_own"),
    ("old-button-counts", MANAGER, "= secrets.token_urlsafe(12)", '= "constant"',
        "button_approves_only_its_own"),
    ("every-button-approves", MANAGER, "self._button_answers[data]", "Answer.APPROVED",
        "button_approves_only_its_own"),
    ("refusal-approves", BATCH, "answer is not Answer.APPROVED:", "answer is Answer.TIMED_OUT:",
        "any_other_reply_refuses"),
    ("timeout-approves", MANAGER, "(Answer.TIMED_OUT, ", "(Answer.APPROVED, ", "timeout_refuses_and_blocks"),
    ("prompts-again-after-timeout", WRITES, "= batch_end is BatchEnd.TIMED_OUT", "= False",
        "timeout_refuses_and_blocks"),
    ("refusal-text-lost", BATCH, "if decision.reply_text", "if False", "refusal_text_is_in_the_history"),
    ("buttons-stay", MANAGER, "if not prompt or prompt.elements is None:", "if True:",
        "owner_reads_and_writes"),
    ("lost-write-sent-again", SENDER, "is_repeatable=False", "is_repeatable=True",
        "write_with_a_lost_response"),
    ("server-error-is-a-refusal", SENDER, " and _SERVER_ERROR_PATTERN.match(result.text)", " and False",
        "batch_stops_at_a_server_error"),
    ("approval-covers-unshown-writes", BATCH, "self._send_approved_writes(shown_writes)",
        "self._send_approved_writes([*self.queue.pending])", "refusal_in_one_by_one"),
    ("batch-has-no-limit", PROMPT, "MAX_BATCH_SIZE = 25", "MAX_BATCH_SIZE = 250", "writes_past_the_limit"),
    ("batch-continues-after-failure", BATCH, "                    break\n", "                    continue\n",
        "batch_stops_at_a_server_error"),
    ("invalid-batch-is-prompted", WRITES, "if not errors:", "if queued_writes:",
        "invalid_write_costs_no_tap"),
    ("final-ignores-failure", WRITES, "batch_end is BatchEnd.VERIFIED and ", "",
        "batch_stops_at_a_server_error"),
    ("final-is-sent", WRITES, "arguments.pop(FINAL_ARGUMENT, None)", "pass",
        "final_batch_takes_one_approval"),
    ("sent-write-offered-after-restart", QUEUE, "writes.close_writes(self._run.database, [write.id])", "pass",
        "restart_within_a_batch"),
    ("state-not-committed-before-send", SENDER,
        "self._queue.store_result(write, ToolResult(UNKNOWN_RESULT, is_error=True), Outcome.UNKNOWN)", "pass",
        "restart_within_a_batch"),
    ("expired-prompt-sent-after-restart", RECOVERY, "if not records or _has_expired(run, records):",
        "if not records:", "restart_keeps_each_receipt"),
    ("prompt-after-restart-unguarded", RECOVERY, "run.approvals.guard_next_prompt()", "pass",
        "prompt_after_a_restart_has_a_guard"),
    ("ask-again-never-expires", WRITE_TABLE, "AND updated_at > ?", "AND ? NOT NULL", "ask_again_is_void"),
    ("ask-again-outlives-later-prompt", QUEUE, "writes.withdraw_offer(database, run.identity.sender_id)",
        "pass", "ask_again_is_void"),
    ("ask-again-outlives-new", "state/senders.py", "writes.withdraw_offer(database, sender_id)", "pass",
        "ask_again_is_void"),
    ("ask-again-uses-stale-row", "agent/tools/direct_writes.py", "needs_replanning=True",
        "needs_replanning=False", "ask_again_reads_the_row"),
    ("undone-twice", "agent/tools/undo.py", "if not record.is_undone]", "if True]", "undo_walks_back"),
    ("undo-reverses-an-undo", WRITE_TABLE, " AND undone_id IS NULL", "", "undo_walks_back"),
    ("undo-reaches-other-senders", WRITE_TABLE, 'ON audit.id = audit_id WHERE sender_id = ?"\n\n',
        'ON audit.id = audit_id WHERE ? NOT NULL"\n\n', "undo_tool_reverses_only"),
    ("changes-ignore-the-token", "agent/tools/changes.py", "if catalog.is_app and", "if False and",
        "changes_follow_the_token"),
]
# fmt: on

MUTANTS = [Mutant(*row) for row in (*GATE, *APPROVAL)]
