"""Applies the gate to one paired sender, reading the current state on every call."""

import sqlite3
import time
from dataclasses import dataclass

from common.gate import rules
from common.gate.rules import DenialReason
from common.state import bindings, senders
from common.state.audit import Actor
from common.state.bindings import Binding
from common.state.database import Database


class AccessRevokedError(Exception):
    """The gate closed while a job was in progress."""

    def __init__(self, reason: DenialReason) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True, slots=True, kw_only=True)
class SenderIdentity:
    binding_id: int
    sender_id: int
    actor: Actor


class SenderAuthorizer:
    """The `authorize` methods return the current binding, or raise `AccessRevokedError`."""

    def __init__(self, database: Database, identity: SenderIdentity) -> None:
        self._database, self._identity = database, identity

    def authorize_tool_call(self) -> Binding:
        """Apply checks 1, 2, 3 and 5."""
        binding = self.authorize_reply()
        if reason := rules.check_token(binding, time.time()):
            raise AccessRevokedError(reason)
        return binding

    def authorize_reply(self) -> Binding:
        """Apply checks 1, 2 and 5, so that a sender can still be told that the token is unusable."""
        binding = bindings.get_binding(self._database, self._identity.binding_id)
        reason = rules.check_switches(binding)
        if reason or not binding:
            raise AccessRevokedError(reason or DenialReason.BINDING_DISABLED)
        if not senders.is_paired(self._database, self._identity.sender_id):
            raise AccessRevokedError(DenialReason.UNPAIRED)
        return binding

    def can_reply(self) -> bool:
        try:
            self.authorize_reply()
        except (AccessRevokedError, sqlite3.Error):
            return False
        return True
