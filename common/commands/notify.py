"""/notify: shows or sets whether all of the app's new notifications are forwarded."""

import time

from common.agent.context import RunContext
from common.delivery.rendering import MessagePart
from common.errors import UserFacingError
from common.i18n.messages import scheduling as messages
from common.scheduling import notifications
from common.scheduling.polling import UnreadableListError, fetch_notifications
from common.state import audit, subscriptions
from common.state.audit import AuditKind


async def set_forwarding(run: RunContext, argument: str) -> list[MessagePart]:
    database, sender_id, choice = run.database, run.identity.sender_id, argument.lower().rstrip(".!")
    if choice not in ("", "on", "off"):
        raise UserFacingError(messages.NOTIFY_USAGE())
    is_forwarding = subscriptions.load_subscription(database, sender_id).is_forwarding
    if choice and is_forwarding != (choice == "on"):
        is_forwarding, existing_rows = not is_forwarding, []
        if is_forwarding:
            app = await run.discover_tools()
            if notifications.MODULE not in app.catalog.levels:
                raise UserFacingError(messages.NOTIFICATIONS_UNREADABLE())
            try:
                existing_rows = await fetch_notifications(app.client, limit=1)
            except UnreadableListError:
                raise UserFacingError(messages.NOTIFICATIONS_UNREADABLE()) from None
        with database.begin_transaction(durable=True):
            subscription = subscriptions.load_subscription(database, sender_id)
            if is_forwarding:
                notifications.start_forwarding(subscription, existing_rows)
            else:
                subscription.forwarding_since = None
            subscription.next_poll_at = notifications.get_next_poll_time(subscription, time.time())
            subscriptions.store_subscription(database, sender_id, subscription)
            audit.record_event(database, AuditKind.SETTING, f"notify {choice}", run.identity.actor)
    return [messages.NOTIFY_IS_ON() if is_forwarding else messages.NOTIFY_IS_OFF()]
