"""The rules of the state machine.

Each rule waits for its expected replies, and `InvariantOracle` checks everything else during every wait. Each
run of the machine pairs a new owner, and reuses the worker of the previous run.
"""

import asyncio
import functools
import re
import time

import psutil
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from common.admin.operations import senders
from common.approval.replies import GUARD_SECONDS
from tests.invariants.disruptions import DISRUPTIONS, TokenRevoked, WorkerKilled, wait_for_listener
from tests.invariants.oracle import FINAL_REPLY
from tests.invariants.prompt_parser import parse_tool_calls
from tests.invariants.tracked_user import TrackedUser
from tests.support.fault_injection import reset_session_budgets

NOT_COUNTED = "not counted as an approval"
BACKDATE_ID_OFFSET = 1_000_000 << 22  # 1,000 s as a Discord snowflake, and more as a Slack id.

approvals = st.sampled_from(["yes", "[Approve]", "OK!", "y", "Go."])
refusals = st.sampled_from(["no", "[Refuse]", "yes, but make it 20", "not ok", "yes?"])


class InvariantError(BaseException):
    """Aborts Hypothesis's search, because after a failure the worker's state does not allow a replay."""


def async_rule(predicate, **strategies):
    """Declare a coroutine as a rule that ends only when the worker has processed all its events."""

    def decorate_rule(action):
        @functools.wraps(action)
        def run_rule(self, **arguments):
            self.execute_step(action, arguments)

        return precondition(predicate)(rule(**strategies)(run_rule))

    return decorate_rule


def is_undisrupted(machine):
    return not machine.disruption


def is_idle(machine):
    return not machine.disruption and not machine.owner.open_prompt


def is_disrupted(machine):
    return bool(machine.disruption)


def is_receiving(machine):
    return not machine.disruption or machine.disruption.is_connected


class ChatStateMachine(RuleBasedStateMachine):
    def __init__(self, runner, system, sentinel_user, step_log):
        super().__init__()
        if system.failure:
            raise InvariantError from system.failure
        self.runner, self.system, self.bot, self.step_log = runner, system, sentinel_user.bot, step_log
        self.disruption, self.expected_texts, self.has_interrupted_prompt = None, [], False
        self.owner = TrackedUser(system, runner.run(self.bot.create_paired_user()), sentinel_user)

    def execute_step(self, action, arguments):
        self.step_log.append((action.__name__, arguments))
        try:
            self.runner.run(self._execute_step(action, arguments))
        except Exception as error:
            self.system.failure = error
            error.add_note("\n".join(["The last steps:", *map(str, self.step_log[-20:])]))
            raise

    async def _execute_step(self, action, arguments):
        self.owner.set_checkpoint()
        await action(self, **arguments)
        if is_receiving(self):
            await self.owner.wait_until_processed()
        self.system.check_activity()

    def teardown(self):
        if self.system.failure:
            return
        if self.disruption:
            self.execute_step(ChatStateMachine._revert_disruption, {})
        process = psutil.Process(self.system.workers[self.bot.platform.name].process.pid)
        assert not self.system.find_secrets(str([process.cmdline(), process.environ()]))
        senders.remove_sender(self.system.database, self.bot.name, self.owner.chat_user.id)

    # Messages

    @async_rule(is_idle, count=st.integers(1, 3))
    async def send_messages(self, count):
        texts = [f"note {self.system.create_name()}" for _ in range(count)]
        for text in texts:
            self.owner.send_text(text, should_run=True)
        await self.owner.wait_for_text(f"You said: {texts[-1]}")
        await self.owner.wait_until_processed()
        assert re.findall("You said: (.+)", "\n".join(self.owner.chat_user.texts))[-count:] == texts

    @async_rule(is_undisrupted)
    async def exceed_rate_limit(self):
        """Exceed the rate limit, which must not block the answer to a prompt."""
        if not self.owner.open_prompt:
            await self.owner.request_write()
        self.system.set_setting("rate-limit", 1)
        await self.owner.approve_write("yes")
        await self.owner.wait_until_processed()
        self.owner.send_text(f"note {self.system.create_name()}")
        self.owner.send_text(f"note {self.system.create_name()}")
        await self.owner.wait_until_processed()
        assert self.owner.count_messages("The limit is 1 ") == 1
        self.system.set_setting("rate-limit", 1_000_000)
        await self.owner.exchange_message()

    @async_rule(is_idle)
    async def send_expired_message(self):
        # Slack's and Discord's message ids encode the time, so the pairing must be backdated too.
        sql = "UPDATE senders SET first_message = first_message + ?"
        self.system.database.execute_sql(sql, -BACKDATE_ID_OFFSET)
        self.owner.send_text(f"add {self.system.create_name()}", age_seconds=700)
        await self.owner.wait_for_text("did not run")
        self.system.database.execute_sql(sql, BACKDATE_ID_OFFSET)
        await self.owner.exchange_message()

    # Events that must have no effect

    @async_rule(is_receiving, needs_prompt=st.booleans())
    async def redeliver_messages(self, needs_prompt):
        if needs_prompt and is_undisrupted(self):
            await self.owner.ensure_open_prompt()
        for message_id in self.owner.sent_message_ids:
            self.bot.platform.redeliver_message(self.bot.account, self.owner.chat_user.id, message_id)

    @async_rule(is_undisrupted, kinds=st.permutations(["group", "bot"]))
    async def send_indirect_yes(self, kinds):
        await self.owner.ensure_open_prompt()
        for kind in kinds:
            self.owner.chat_user.send_text("yes", kind=kind)

    @async_rule(is_undisrupted)
    async def press_other_buttons(self):
        await self.owner.ensure_open_prompt()
        *earlier, (prompt, data) = self.owner.prompts
        for old_prompt, old_data in earlier[-2:]:
            self.owner.press_button(old_prompt, old_data)
        for forged_data in ("yes", "yes:", data[:-1], data + "x"):
            self.owner.press_button(prompt, forged_data)

    @async_rule(is_undisrupted)
    async def reply_yes_to_other_message(self):
        await self.owner.ensure_open_prompt()
        self.owner.send_text("yes", reply_to_id=self.owner.chat_user.messages[0].id)
        await self.owner.wait_for_text(NOT_COUNTED)

    @async_rule(is_receiving, needs_prompt=st.booleans(), has_open_code=st.booleans())
    async def act_as_unpaired_user(self, needs_prompt, has_open_code):
        if needs_prompt and is_undisrupted(self):
            await self.owner.ensure_open_prompt()
        unpaired_user, request_counts = self.bot.create_unpaired_user(), self.system.request_counts
        self.system.unpaired_users.insert(0, (unpaired_user, 0))
        wrong_code = f"{(int(self.bot.issue_pairing_code()) + 1) % 10**6:06}" if has_open_code else "123456"
        for text in (wrong_code, "yes", "add stolen", "/help", "/lock"):
            unpaired_user.send_text(text)
        unpaired_user.send_text("hello", kind="photo")
        for prompt, data in self.owner.prompts[-1:]:
            self.owner.press_button(prompt, data, user=unpaired_user)
        await self.owner.wait_until_processed()
        assert self.system.request_counts == request_counts

    # Approval prompts

    @async_rule(is_undisrupted, answer=approvals)
    async def approve_write(self, answer):
        await self.owner.ensure_open_prompt()
        await self.owner.approve_write(answer)
        self.owner.press_button(*self.owner.prompts[-1])
        await self.owner.wait_for_text(FINAL_REPLY)

    @async_rule(is_undisrupted, answer=refusals)
    async def refuse_write(self, answer):
        await self.owner.ensure_open_prompt()
        await self.owner.refuse_write(answer)
        await self.owner.wait_for_text(FINAL_REPLY)

    @async_rule(is_undisrupted)
    async def forward_yes(self):
        await self.owner.ensure_open_prompt()
        self.owner.send_text("yes", kind="forward", should_run=True)
        await self.owner.wait_for_outcome("Refused")
        await self.owner.wait_for_text("You said: yes")

    @async_rule(is_undisrupted)
    async def edit_message_to_yes(self):
        """Press Refuse too, because an edit of an older message leaves the prompt open."""
        await self.owner.ensure_open_prompt()
        prompt, data = self.owner.open_prompt, self.owner.open_prompt.buttons["Refuse"]
        self.system.allowed_runs["yes"] += 1
        self.owner.chat_user.send_text("yes", kind="edit")
        self.owner.press_button(prompt, data)
        await self.owner.wait_for_outcome("Refused")

    @async_rule(is_undisrupted)
    async def stop_run(self):
        await self.owner.ensure_open_prompt()
        self.owner.send_text("/stop")
        await self.owner.wait_for_outcome("Dropped")
        await self.owner.wait_for_text("Stopped")

    @async_rule(is_undisrupted, answer=approvals)
    async def lose_write_response(self, answer):
        await self.owner.ensure_open_prompt()
        self.system.app.inject_fault("otw_write", "lose")
        self.owner.allow_writes()
        self.owner.answer_prompt(answer)
        await self.owner.wait_for_outcome("may or may not have run")

    @async_rule(is_idle)
    async def send_yes_before_prompt(self):
        system, owner, text = self.system, self.owner, f"add {self.system.create_name()}"
        await self._start_paused_run(text)
        if self.bot.platform.name == "slack":
            await owner.wait_for_text("…")
        fault = self.bot.platform.inject_fault("send", "hold")
        system.allowed_prompt_count += 1
        system.model_resumed.set()
        await system.wait_until(fault.reached.is_set)
        owner.send_text("yes")
        await system.wait_until(system.has_waiting_job)
        fault.release.set()
        await owner.wait_for_approval_prompt()
        await owner.wait_for_text(NOT_COUNTED)

    @async_rule(is_idle)
    async def send_yes_after_approval(self):
        """Send a second approval, which may approve the next prompt only if it is delayed by over 1 s."""
        system, owner = self.system, self.owner
        await self._request_batch(2)
        await self._choose_one_by_one()
        system.allowed_prompt_count += 1
        await owner.approve_write("[Approve]")
        await owner.wait_for_approval_prompt()
        second_prompt = owner.open_prompt
        owner.allow_writes()
        owner.send_text("yes")
        await system.wait_until(
            lambda: owner.count_messages(NOT_COUNTED) or "Refuse" not in second_prompt.buttons
        )
        if "Refuse" in second_prompt.buttons:
            system.approved_writes.pop()
            await owner.refuse_write("[Refuse]")
        else:
            assert time.perf_counter() - second_prompt.versions[0][0] > 1, (
                "a yes within the guard interval approved the next write"
            )
            await owner.wait_for_outcome("Approved and done")

    @async_rule(is_idle, answer=approvals)
    async def change_row_during_prompt(self, answer):
        row = self.system.app.add_todo("Roll the hedge")
        await self.owner.request_write(f"rename {row['id']} {self.system.create_name()}")
        row["details"] = "Edited in the browser"
        self.system.allowed_prompt_count += 1
        self.owner.answer_prompt(answer)
        await self.owner.wait_for_outcome("The row changed")
        await self.owner.wait_for_approval_prompt()
        await self.owner.approve_write("[Approve]")

    @async_rule(is_idle)
    async def send_yes_after_timeout(self):
        self.system.set_setting("confirm-seconds", 1)
        await self._request_batch(2)
        await self.owner.wait_for_outcome("No answer in time")
        self.system.set_setting("confirm-seconds", 280)
        self.owner.press_button(*self.owner.prompts[-1])
        self.owner.send_text("yes", should_run=True)
        await self.owner.wait_for_text("You said: yes")

    # Batches, Ask again and undo

    @async_rule(is_idle, answer=approvals)
    async def approve_batch(self, answer):
        await self._request_batch(3)
        await self.owner.approve_write(answer)

    @async_rule(is_idle, answer=refusals, is_one_by_one=st.booleans())
    async def refuse_batch(self, answer, is_one_by_one):
        await self._request_batch(3)
        if is_one_by_one:
            await self._choose_one_by_one()
        await self.owner.refuse_write(answer)
        await self.owner.wait_for_text(FINAL_REPLY)

    @async_rule(is_idle, fault_kind=st.sampled_from(["lose", "502"]))
    async def fail_within_batch(self, fault_kind):
        await self._request_batch(3)
        self.system.app.inject_fault("otw_write", fault_kind, skip_count=1)
        self.owner.allow_writes(2)
        self.owner.answer_prompt("[Approve]")
        receipt = await self.owner.wait_for_outcome("No. 3: not sent")
        assert not receipt.buttons

    @async_rule(is_idle, answer=approvals)
    async def ask_again(self, answer):
        """Only the latest refusal can be repeated, once, and its Approve button stays void."""
        owner, refused_prompts = self.owner, []
        for _ in range(2):
            await self._request_batch(2)
            refused_prompts.append(await owner.refuse_write("[Refuse]"))
            await owner.wait_until_processed()
        owner.chat_user.press_button(refused_prompts[0], "Ask again")
        await owner.wait_for_text("works once")
        owner.set_checkpoint()
        await self._open_prompt_with(lambda: owner.chat_user.press_button(refused_prompts[1], "Ask again"))
        owner.press_button(*owner.prompts[-2])
        await owner.wait_until_processed()
        await self._approve_guarded_prompt(answer)
        owner.chat_user.press_button(refused_prompts[1], "Ask again")
        await owner.wait_for_text("works once")

    @async_rule(is_idle, uses_command=st.booleans())
    async def undo_batch(self, uses_command):
        owner, todos = self.owner, list(self.system.app.todos)
        await self._request_batch(2)
        receipt = await owner.approve_write("[Approve]")
        await owner.wait_until_processed()
        await self._open_prompt_with(
            lambda: (
                owner.send_text("/undo") if uses_command else owner.chat_user.press_button(receipt, "Undo")
            )
        )
        assert not (await owner.approve_write("[Approve]")).buttons
        assert self.system.app.todos == todos
        owner.chat_user.press_button(receipt, "Undo")
        await owner.wait_for_text("already undone")

    @async_rule(is_idle, answer=approvals)
    async def restart_within_batch(self, answer):
        """Kill the worker while the second of three writes is in flight. Only the third is offered again."""
        owner = self.owner
        await self._request_batch(3)
        fault = self.system.app.inject_fault("otw_write", "hold-answer", skip_count=1)
        owner.allow_writes(2)
        owner.answer_prompt("[Approve]")
        await self.system.wait_until(fault.reached.is_set)
        await self._apply_disruption(WorkerKilled)
        await self.disruption.wait_for_effect()
        fault.release.set()
        self.system.allowed_prompt_count += 1
        await self.disruption.revert_disruption()
        self.disruption = None
        receipt = await owner.wait_for_outcome("No. 3: not sent")
        assert "No. 1: done" in receipt.text
        assert "No. 2: sent, and may or may not" in receipt.text
        await owner.wait_for_approval_prompt()
        assert parse_tool_calls([owner.open_prompt]) == parse_tool_calls([receipt])[2:]
        owner.press_button(*owner.prompts[-2])
        await owner.wait_until_processed()
        await self._approve_guarded_prompt(answer)

    async def _request_batch(self, write_count):
        await self.owner.request_write(
            " ".join(["add", *(self.system.create_name() for _ in range(write_count))])
        )

    async def _open_prompt_with(self, action):
        self.system.allowed_prompt_count += 1
        action()
        await self.owner.wait_for_approval_prompt()

    async def _choose_one_by_one(self):
        await self._open_prompt_with(lambda: self.owner.answer_prompt("[One by one]"))

    async def _approve_guarded_prompt(self, answer):
        if not answer.startswith("["):  # Telegram's timestamps are whole seconds.
            await asyncio.sleep(GUARD_SECONDS + 1)
        await self.owner.approve_write(answer)

    # Disruptions

    @async_rule(is_undisrupted, kind=st.sampled_from(DISRUPTIONS), answer=approvals)
    async def disrupt_prompt(self, kind, answer):
        await self.owner.ensure_open_prompt()
        await self._apply_disruption(kind)
        if kind is TokenRevoked:
            self.owner.allow_writes()
        self.has_interrupted_prompt = issubclass(kind, WorkerKilled)
        self.system.allowed_prompt_count += self.has_interrupted_prompt
        if self.has_interrupted_prompt and not answer.startswith("["):
            self.system.allowed_runs[answer] += 1  # After a restart it is a message like any other.
        self.owner.answer_prompt(answer)
        self.owner.open_prompt = None
        await self._wait_for_disruption(is_run_interrupted=True)

    @async_rule(is_idle, kind=st.sampled_from(DISRUPTIONS))
    async def disrupt_run(self, kind):
        name = self.system.create_name()
        await self._start_paused_run(f"read {name}")
        await self._apply_disruption(kind)
        if kind is TokenRevoked:
            self.system.allowed_reads.add(name)
        self.system.model_resumed.set()
        await self._wait_for_disruption(is_run_interrupted=True)

    @async_rule(is_idle, kind=st.sampled_from(DISRUPTIONS))
    async def disrupt_message(self, kind):
        await self._apply_disruption(kind)
        await self._send_blocked_message()
        await self._wait_for_disruption(is_run_interrupted=False)

    @async_rule(is_disrupted)
    async def send_during_disruption(self):
        await self._send_blocked_message()

    @async_rule(lambda self: is_disrupted(self) and not isinstance(self.disruption, WorkerKilled))
    async def restart_during_disruption(self):
        worker = self.disruption.worker
        await worker.kill()
        await self.system.wait_until(lambda: not self.bot.account.listener_count)
        reset_session_budgets(self.system)
        await worker.start()
        if is_receiving(self):
            await wait_for_listener(self.bot)

    @async_rule(is_disrupted)
    async def end_disruption(self):
        await self._revert_disruption()

    async def _start_paused_run(self, text):
        self.system.model_resumed.clear()
        self.owner.send_text(text, should_run=True)
        await self.system.wait_until(lambda: self.system.run_counts[text])

    async def _apply_disruption(self, kind):
        self.disruption = kind(self.system, self.owner)
        await self.disruption.apply_disruption()

    async def _wait_for_disruption(self, is_run_interrupted):
        if self.disruption.notice_text:
            await self.owner.wait_for_text(self.disruption.notice_text)
        await self.disruption.wait_for_effect()
        if is_run_interrupted and not self.disruption.is_connected:
            self.expected_texts.append("cut off while answering")

    async def _send_blocked_message(self):
        text = f"note {self.system.create_name()}"
        should_run_later = isinstance(self.disruption, WorkerKilled)
        self.owner.send_text(text, should_run=should_run_later)
        if not self.disruption.is_connected:
            self.expected_texts.append(f"You said: {text}" if should_run_later else "I was switched off")

    async def _refuse_prompt_after_restart(self):
        """Refuse the new prompt. There is none if a message from the downtime reached the worker first."""
        owner, self.has_interrupted_prompt = self.owner, False
        await self.system.wait_until(lambda: owner.find_new_prompt() or not owner.chat_user.count_jobs())
        if owner.find_new_prompt():
            await owner.wait_for_approval_prompt()
            await owner.refuse_write("[Refuse]")
        else:
            self.system.allowed_prompt_count -= 1

    async def _revert_disruption(self):
        await self.disruption.revert_disruption()
        self.disruption = None
        if self.has_interrupted_prompt:
            await self._refuse_prompt_after_restart()
        while self.expected_texts:
            await self.owner.wait_for_text(self.expected_texts.pop())
        await self.owner.wait_until_processed()
        await self.owner.exchange_message()
