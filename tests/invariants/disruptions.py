"""The conditions that block the owner's access to the app, and how to apply and revert each."""

import asyncio
import signal
import time

from common.admin.operations import bindings, senders, tokens
from tests.support.fault_injection import reset_session_budgets
from tests.support.harness import DEFAULT_LEVELS


class Disruption:
    is_connected = True  # Whether the bot still receives messages.
    notice_text = ""  # The notice that the owner gets while the disruption is active.

    def __init__(self, system, owner):
        self.system, self.owner, self.bot = system, owner, owner.chat_user.bot
        self.worker = system.workers[self.bot.platform.name]

    async def wait_for_effect(self):
        await self.owner.wait_until_processed()


class TokenNotExternal(Disruption):
    notice_text = "may no longer be used from a chat"

    async def apply_disruption(self):
        tokens.update_token(self.system.database, self.bot.name, is_external=False)

    async def revert_disruption(self):
        tokens.update_token(self.system.database, self.bot.name, is_external=True)


class TokenExpired(Disruption):
    notice_text = "token has expired"

    async def apply_disruption(self):
        tokens.update_token(self.system.database, self.bot.name, expires="2020-01-01")

    async def revert_disruption(self):
        tokens.update_token(self.system.database, self.bot.name, expires="")


class TokenRevoked(Disruption):
    """Only the app knows of the revocation, so a pending call is still sent, and the app rejects it."""

    notice_text = "it was revoked"

    async def apply_disruption(self):
        self.system.app.revoke_token(self.bot.bearer)

    async def revert_disruption(self):
        self.bot.bearer = self.system.app.add_token(DEFAULT_LEVELS)
        tokens.update_token(self.system.database, self.bot.name, secret=self.bot.bearer)


class SenderRemoved(Disruption):
    async def apply_disruption(self):
        senders.remove_sender(self.system.database, self.bot.name, self.owner.chat_user.id)

    async def wait_for_effect(self):
        await self.owner.wait_until_processed()
        self.system.unpaired_users.append((self.owner.chat_user, len(self.owner.chat_user.reactions)))

    async def revert_disruption(self):
        self.system.unpaired_users.pop()
        self.owner.send_text(self.bot.issue_pairing_code())
        await self.owner.wait_for_text("You are paired")


class Disconnection(Disruption):
    is_connected = False

    async def wait_for_effect(self):
        has_exited, database = self.worker.process.returncode is not None, self.system.database
        await self.system.wait_until(
            lambda: has_exited or database.fetch_value("SELECT link FROM bindings") == "idle"
        )
        await self.system.wait_until(lambda: not self.bot.account.listener_count)

    async def revert_disruption(self):
        reset_session_budgets(self.system)
        await self.restore_connection()
        await wait_for_listener(self.bot)
        await self.bot.wait_until_connected()


class SwitchedOff(Disconnection):
    async def apply_disruption(self):
        self.system.set_switch(False)

    async def restore_connection(self):
        self.system.set_switch(True)


class ChatLocked(SwitchedOff):
    async def apply_disruption(self):
        self.owner.send_text("/lock")
        await self.owner.wait_for_text("Locked")


class BindingDisabled(Disconnection):
    async def apply_disruption(self):
        bindings.set_binding_enabled(self.system.database, self.bot.name, False)

    async def restore_connection(self):
        bindings.set_binding_enabled(self.system.database, self.bot.name)


class WorkerKilled(Disconnection):
    signal_number = signal.SIGKILL

    async def apply_disruption(self):
        # Telegram's timestamps are whole seconds, so a message sent in the same second as a switch-on
        # can appear to precede it.
        await asyncio.sleep(int(_get_active_since(self.system)) + 1 - time.time())
        await self.worker.stop(self.signal_number)

    async def restore_connection(self):
        await self.worker.start()


class WorkerStopped(WorkerKilled):
    signal_number = signal.SIGTERM


async def wait_for_listener(bot):
    """Wait until `bot` receives events, allowing for a slow worker start on a busy machine."""
    await bot.system.wait_until(lambda: bot.account.listener_count, timeout=180)


def _get_active_since(system):
    return system.database.fetch_value("SELECT max(on_since, enabled_since) FROM instance, bindings")


DISRUPTIONS = (
    SwitchedOff,
    BindingDisabled,
    ChatLocked,
    TokenNotExternal,
    TokenExpired,
    TokenRevoked,
    SenderRemoved,
    WorkerKilled,
    WorkerStopped,
)
