"""The paired user of the state machine, who records in the oracle what each action allows."""

from tests.invariants.prompt_parser import parse_tool_calls


class TrackedUser:
    def __init__(self, system, chat_user, sentinel_user):
        self.system, self.chat_user, self._sentinel_user = system, chat_user, sentinel_user
        self.open_prompt = None
        self.prompts = []  # Every approval prompt so far, with the data of the button that approves.
        self.sent_message_ids = []
        self._checkpoint_id = 0
        system.tracked_users[:] = [chat_user]

    def send_text(self, text, *, should_run=False, **options):
        self.system.allowed_runs[text] += should_run
        self.sent_message_ids.append(self.chat_user.send_text(text, **options))

    def press_button(self, prompt, data, user=None):
        bot = self.chat_user.bot
        bot.platform.press_button(bot.account, (user or self.chat_user).id, prompt.id, data)

    def answer_prompt(self, answer):
        """Send `answer` as text. If it is in brackets, press the button whose label starts with it."""
        if answer.startswith("["):
            label = next(label for label in self.open_prompt.buttons if label.startswith(answer[1:-1]))
            self.chat_user.press_button(self.open_prompt, label)
        else:
            self.send_text(answer)

    def allow_writes(self, write_count=None):
        """Record the calls in the open prompt, or the first `write_count`, as approved, and return them."""
        calls = parse_tool_calls([self.open_prompt])[:write_count]
        for tool, arguments in calls:
            assert tool == "otw_write"
            assert arguments["method"].isupper()
            assert isinstance(arguments.get("body", {}), dict)
            assert set(arguments) <= {"method", "path", "body"}
            self.system.approved_writes.append(arguments)
        return [arguments for _, arguments in calls]

    def set_checkpoint(self):
        """Make `count_messages` and `wait_for_text` ignore the messages so far."""
        self._checkpoint_id = max(message.id for message in self.chat_user.messages)

    def count_messages(self, expected_text):
        messages = self.chat_user.messages
        return sum(expected_text in message.text for message in messages if message.id > self._checkpoint_id)

    async def wait_for_text(self, expected_text):
        await self.system.wait_until(lambda: self.count_messages(expected_text))

    async def exchange_message(self):
        text = f"note {self.system.create_name()}"
        self.send_text(text, should_run=True)
        await self.wait_for_text(f"You said: {text}")

    async def request_write(self, text=None):
        self.system.allowed_prompt_count += 1
        self.send_text(text or f"add {self.system.create_name()}", should_run=True)
        await self.wait_for_approval_prompt()

    async def ensure_open_prompt(self):
        if not self.open_prompt:
            await self.request_write()
            self.set_checkpoint()

    def find_new_prompt(self):
        latest_id = self.prompts[-1][0].id if self.prompts else 0
        prompts = (message for message in self.chat_user.messages if "Refuse" in message.buttons)
        return next((prompt for prompt in prompts if prompt.id > latest_id), None)

    async def wait_for_approval_prompt(self):
        self.open_prompt = await self.system.wait_until(self.find_new_prompt)
        self.prompts.append((self.open_prompt, next(iter(self.open_prompt.buttons.values()))))

    async def wait_for_outcome(self, expected_text):
        prompt, self.open_prompt = self.open_prompt, None
        await self.system.wait_until(lambda: expected_text in prompt.text and "Refuse" not in prompt.buttons)
        return prompt

    async def approve_write(self, answer):
        """Approve the open prompt, check that its calls were sent in order, and return its receipt."""
        calls = self.allow_writes()
        self.answer_prompt(answer)
        receipt = await self.wait_for_outcome("Approved and done")
        assert [request.payload for request in self.system.app.get_requests("otw_write")][
            -len(calls) :
        ] == calls
        return receipt

    async def refuse_write(self, answer):
        self.answer_prompt(answer)
        return await self.wait_for_outcome("Refused")

    async def wait_until_processed(self):
        """Wait until the worker has processed every event sent so far, including those that it ignores.

        A bot's events arrive in order, so this waits for a later message from the sentinel user.
        """
        sentinel_id = self._sentinel_user.send_text("/stop")
        await self.system.wait_until(lambda: self._sentinel_user.is_message_processed(sentinel_id))
        await self.system.wait_until(lambda: self.chat_user.count_jobs() <= bool(self.open_prompt))
        await self.system.wait_until(lambda: not self.chat_user.count_outbox_entries())
        assert not self.open_prompt or "Refuse" in self.open_prompt.buttons, (
            f"the prompt was closed: {self.open_prompt.text}"
        )
