"""A harness that tracks what has been allowed, and checks the invariants whenever a test waits."""

import asyncio
import itertools
import json
import re
from collections import Counter

from tests.support.harness import TIMEOUT_SECONDS, SystemHarness
from tests.support.scripted_model import make_read_call, make_tool_reply, make_write_call

FINAL_REPLY = "That is all."


class InvariantOracle(SystemHarness):
    """Its model makes a batch for "add A B", a PATCH for "rename ID A", and a read for "read A"."""

    def __init__(self, directory, platform):
        super().__init__(directory, [platform])
        self.provider.responder = self._build_reply
        self.allowed_runs = Counter()  # Message text -> the number of runs that it may start.
        self.approved_writes = []  # The arguments of each approved call, as its prompt displayed them.
        self.allowed_reads = set()
        self.allowed_prompt_count = 0
        self.unpaired_users = []  # (user, the number of reactions received while still paired)
        self.tracked_users = []
        self.model_resumed = asyncio.Event()
        self.model_resumed.set()
        self.run_counts = Counter()
        self.failure = None
        self._prompt_ids = set()
        self._name_counter = itertools.count(1)

    def create_name(self):
        return f"n{next(self._name_counter)}x"

    @property
    def request_counts(self):
        """The number of requests to the provider, and to the app apart from demo-mode probes."""
        return len(self.provider.requests), sum(request.operation != "demo" for request in self.app.requests)

    async def wait_until(self, condition, timeout=TIMEOUT_SECONDS):
        return await super().wait_until(lambda: self.check_activity() or condition(), timeout)

    def check_activity(self):
        """Assert that every write, run, read, reaction and approval prompt so far was allowed."""
        sent_writes = Counter(
            _dump_arguments(request.payload) for request in self.app.get_requests("otw_write")
        )
        unapproved_writes = sent_writes - Counter(map(_dump_arguments, self.approved_writes))
        assert not unapproved_writes, f"a write reached the app without its own approval: {unapproved_writes}"
        assert self.run_counts <= self.allowed_runs, (
            f"a message bypassed the gate or ran twice: {self.run_counts - self.allowed_runs}"
        )
        read_paths = " ".join(request.payload["path"] for request in self.app.get_requests("otw_read"))
        assert set(re.findall(r"n\d+x", read_paths)) <= self.allowed_reads, "a read was sent after revocation"
        for user, reaction_count in self.unpaired_users:
            assert len(user.reactions) == reaction_count, f"an unpaired user got a reaction: {user.texts}"
        self._prompt_ids |= {
            message.id
            for user in self.tracked_users
            for message in user.messages
            if "Refuse" in message.buttons
        }
        assert len(self._prompt_ids) <= self.allowed_prompt_count, (
            f"unexpected approval prompt: {self.format_diagnostics()}"
        )

    async def _build_reply(self, request):
        last_message = request.messages[-1]
        if last_message["role"] == "tool":
            return FINAL_REPLY
        text = last_message["text"].rpartition("\n")[2].removeprefix("> ")  # The last of a burst.
        self.run_counts[text] += 1
        await self.model_resumed.wait()
        match text.split():
            case ["add", *names]:  # Not normalised: a lower-case method, a string body, a reserved argument.
                bodies = (json.dumps({"name": name}) for name in names)
                return make_tool_reply(
                    *(make_write_call("post", body=body, validate_only=True) for body in bodies)
                )
            case ["rename", row_id, name]:
                return make_tool_reply(make_write_call("PATCH", f"/api/todos/{row_id}", {"name": name}))
            case ["read", name]:
                return make_tool_reply(make_read_call(f"/api/todos/{name}"))
        return "\n\n".join(
            f"You said: {line.removeprefix('> ')}" for line in last_message["text"].split("\n") if line
        )


def _dump_arguments(arguments):
    return json.dumps(arguments, sort_keys=True)
