"""Simulated users who keep chatting through any fault, and the log that checks the invariants afterwards.

Each message has a unique tag, which the model repeats and a write stores, so every run, reply and write can
be traced to one message.
"""

import asyncio
import itertools
import json
import math
import re
import time
from collections import Counter, defaultdict

from tests.fakes.provider.server import ScriptedReply
from tests.invariants.prompt_parser import parse_tool_calls
from tests.support.options import IS_LONG_RUN
from tests.support.scripted_model import make_read_call, make_tool_reply, make_write_call

INTERACTION_TIMEOUT_SECONDS = 240 if IS_LONG_RUN else 60
PRESS_RETRY_SECONDS = 3  # A platform drops a button press while the bot has no open socket.
BATCH_SIZE = 5
RECEIPT_LINE = re.compile(r"^[✅❌⌛🚫↩❓]\S* (?:No\. (\d+)(?:-(\d+))?: )?(.*)", re.MULTILINE)


class TrafficLog:
    def __init__(self, system):
        self.system = system
        self.run_counts = Counter()  # By tag.
        self.approved_names = set()
        self.reported_outcomes = defaultdict(list)  # By a todo's name, what each receipt says of its write.
        self.outcome_counts = Counter()
        self.unpaired_users = []
        self._tags = (f"m{number}x" for number in itertools.count(1))
        system.provider.responder = self._build_reply
        if discord := system.platforms.get("discord"):
            # A fault can delay the response to a button press.
            discord.interaction_timeout_seconds = INTERACTION_TIMEOUT_SECONDS

    def create_tag(self):
        return next(self._tags)

    def _build_reply(self, request):
        text = next(message["text"] for message in reversed(request.messages) if message["role"] == "user")
        verb, _, tag = text.rpartition("\n\n")[2].partition(" ")
        if request.messages[-1]["role"] == "user" and tag:
            self.run_counts[tag] += 1
            if verb == "list":
                return make_tool_reply(make_read_call())
            if verb != "echo":
                names = [f"{tag}{index}" for index in range(BATCH_SIZE)] if verb == "batch" else [tag]
                return make_tool_reply(*(make_write_call(body={"name": name}) for name in names))
        return ScriptedReply(f"Finished {tag or verb}.")

    def send_unpaired_message(self, bot):
        self.unpaired_users.append(user := bot.create_unpaired_user())
        user.send_text("add unpaired")

    def check_invariants(self):
        """Assert the invariants and return the totals. Call this only when every chat is idle."""
        system = self.system
        write_counts = Counter(body["name"] for _, _, body in system.app.writes)
        assert not [tag for tag, count in write_counts.items() if count > 1], "written twice"
        assert not write_counts.keys() - self.approved_names, "written without approval"
        assert not [tag for tag, count in self.run_counts.items() if count > 1], "run twice"
        assert "unpaired" not in self.run_counts
        assert not [user.id for user in self.unpaired_users if user.reactions]
        for name in self.reported_outcomes.keys() | write_counts.keys():
            claims = [outcome for outcome in self.reported_outcomes[name] if outcome != "not sent"]
            expected_claims = (["done"], ["unknown"]) if name in write_counts else ([], ["unknown"])
            assert claims in expected_claims, f"{name}: the receipts say {self.reported_outcomes[name]}"
        audit_outcomes = {
            json.loads(row["detail"])["body"]["name"]: row["outcome"]
            for row in system.list_audit_rows("write")
        }
        assert not [tag for tag in write_counts if audit_outcomes.get(tag) not in ("ok", "unknown")], (
            "not audited"
        )
        assert not [
            tag for tag, outcome in audit_outcomes.items() if outcome == "ok" and tag not in write_counts
        ]
        assert system.database.fetch_value("PRAGMA integrity_check") == "ok"
        return {"messages": self.outcome_counts.total(), **self.outcome_counts, "writes": len(write_counts)}


class SimulatedUser:
    """A paired user who waits for the outcome of each message before sending the next."""

    def __init__(self, traffic, chat_user, poll_interval_seconds=0.02):
        self.traffic, self.chat_user, self.system = traffic, chat_user, traffic.system
        self.poll_interval_seconds = poll_interval_seconds
        self.prompt_received, self.answer_allowed = asyncio.Event(), asyncio.Event()
        self.answer_allowed.set()
        self._chat_id = self.system.database.fetch_value(
            "SELECT address FROM senders WHERE user = ?", chat_user.id
        )
        self.finished_tags = []  # Of the messages whose answer was committed, in order.
        self._last_earlier_id = 0

    def is_own_request(self, payload):
        """Return whether the platform request with `payload` addresses this user's chat."""
        return str(payload.get("chat_id") or payload.get("channel")) == self._chat_id

    async def run_interaction(self, verb, answer="yes", *, allow_warnings=False):
        """Send one message, answer its approval prompts, and return the text that the bot displayed.

        `verb` is echo, list, add or batch. `answer` is yes, no, Approve or Refuse. With `allow_warnings`,
        a failure that is reported in the chat is a valid outcome too.
        """
        tag = self.traffic.create_tag()
        self._last_earlier_id = self.chat_user.messages[-1].id
        message_id = self.chat_user.send_text(f"{verb} {tag}")
        deadline, next_answer_times = time.monotonic() + INTERACTION_TIMEOUT_SECONDS, {}
        while not self.chat_user.is_message_processed(message_id):
            assert time.monotonic() < deadline, f"{verb} {tag} timed out: {self._format_diagnostics()}"
            if prompts := [message for message in self._list_prompts(tag) if "Refuse" in message.buttons]:
                self.prompt_received.set()
                prompt = prompts[-1]
                # After a restart, a prompt has a guard interval, in which only a button counts.
                must_press = self._has_new_text("I was restarted") or self._has_new_text("not counted")
                key = prompt.id, must_press
                if self.answer_allowed.is_set() and time.monotonic() > next_answer_times.get(key, 0):
                    next_answer_times[key] = self._answer_prompt(prompt, answer, must_press)
            await asyncio.sleep(self.poll_interval_seconds)
        return self._record_outcome(tag, allow_warnings)

    async def run_without_waiting_for_delivery(self):
        """Send one message and wait only until its job has ended, so that answers queue up in the outbox."""
        tag = self.traffic.create_tag()
        message_id = self.chat_user.send_text(f"echo {tag}")
        await self.system.wait_until(
            lambda: self.chat_user.is_job_finished(message_id), INTERACTION_TIMEOUT_SECONDS
        )
        self._record_finished_answer(tag)

    def assert_answers_delivered(self):
        """Assert that the chat displays every finished answer, in order. A kill may repeat the latest one."""
        finished_tags = set(self.finished_tags)
        displayed_tags = re.findall(r"Finished (m\d+x)", "\n".join(self.chat_user.texts))
        answer_tags = [
            tag for tag, _ in itertools.groupby(filter(finished_tags.__contains__, displayed_tags))
        ]
        assert answer_tags == self.finished_tags

    def _record_finished_answer(self, tag):
        """Record `tag` if its answer is in the history, which the transaction that ends a job writes."""
        sql = """SELECT steps FROM turns JOIN senders s ON s.id = sender_id WHERE user = ?
            ORDER BY turns.id DESC LIMIT 1"""
        if f"Finished {tag}" in (self.system.database.fetch_value(sql, self.chat_user.id) or ""):
            self.finished_tags.append(tag)

    def _answer_prompt(self, prompt, answer, must_press):
        """Send `answer`, and return the monotonic time at which to repeat it."""
        is_approval = answer in ("yes", "Approve")
        if is_approval:
            self.traffic.approved_names.update(_list_names(prompt))
        if must_press or answer in ("Approve", "Refuse"):
            self.chat_user.press_button(prompt, next(iter(prompt.buttons)) if is_approval else "Refuse")
            return time.monotonic() + PRESS_RETRY_SECONDS
        self.chat_user.send_text(answer)
        return math.inf

    def _record_outcome(self, tag, allow_warnings):
        texts = [message.text for message in self._list_new_messages()]
        displayed_text = "\n".join(texts)
        markers = {"answered": f"Finished {tag}", "interrupted": f" {tag}, and any open approval prompt"}
        markers |= {"interrupted after joining": f" {tag}.\n"}  # A late "yes" can start the turn.
        markers |= {"warned": "⚠️"} if allow_warnings else {}
        outcome = next((outcome for outcome, marker in markers.items() if marker in displayed_text), None)
        assert outcome, f"{tag} was dropped without a notice: {self._format_diagnostics()}"
        self.traffic.outcome_counts[outcome] += 1
        self._record_finished_answer(tag)
        for prompt in self._list_prompts(tag):
            names = _list_names(prompt)
            for first, last, text in RECEIPT_LINE.findall(prompt.text):
                # The load test deletes todos, also between a write and its verification.
                is_done = "done" in text or "stored something else" in text
                claim = "done" if is_done else "unknown" if "may or may not" in text else "not sent"
                for name in names[int(first) - 1 : int(last or first)] if first else names:
                    self.traffic.reported_outcomes[name].append(claim)
        return displayed_text

    def _list_prompts(self, tag):
        return [
            message for message in self._list_new_messages() if "🔐" in message.text and tag in message.text
        ]

    def _has_new_text(self, expected_text):
        return any(expected_text in message.text for message in self._list_new_messages())

    def _list_new_messages(self):
        latest_first = reversed(self.chat_user.messages)
        return list(itertools.takewhile(lambda message: message.id > self._last_earlier_id, latest_first))[
            ::-1
        ]

    def _format_diagnostics(self):
        bot = self.chat_user.bot
        log = self.system.workers[bot.platform.name].log[-2000:]
        return f"{self.chat_user.texts[-6:]}\n{bot.name}: {bot.status.state}. {bot.status.reason}\n{log}"


def _list_names(prompt):
    return [arguments["body"]["name"] for _, arguments in parse_tool_calls([prompt])]


async def create_simulated_users(traffic, platform, count, **options):
    """Return `count` users, each paired with a separate bot."""
    system = traffic.system
    bots = [system.add_binding(platform) for _ in range(count)]
    if not system.workers[platform].process:
        await system.workers[platform].start()
    for bot in bots:
        await bot.wait_until_connected()
    chat_users = await asyncio.gather(*(bot.create_paired_user() for bot in bots))
    return [SimulatedUser(traffic, chat_user, **options) for chat_user in chat_users]


def choose_interaction(random):
    """Return a random `verb` and `answer` for `SimulatedUser.run_interaction`."""
    verb = random.choice(("echo", "list", "echo", "list", "add", "add", "batch"))
    return verb, random.choice(("yes", "yes", "Approve", "Approve", "no", "Refuse"))
