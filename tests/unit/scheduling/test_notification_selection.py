"""Which notifications are new, when the next poll is, and how their text is displayed."""

from datetime import UTC, datetime

from common.markup import Bold, InlineCode, disable_links
from common.scheduling import notifications
from common.state.subscriptions import AwaitedReminder, Subscription


def make_row(timestamp, reminder_id=None):
    created_at = datetime.fromtimestamp(timestamp, UTC).isoformat()
    return {"id": f"n{timestamp}", "created_at": created_at, "reminder_id": reminder_id}


def test_forwarding_replays_nothing_but_an_awaited_reminder():
    subscription = Subscription(reminders={"r": AwaitedReminder(1000, 1500)}, seen_until=1000)
    rows = [make_row(1600), make_row(1501, "r"), make_row(1400), make_row(1300, "other")]
    notifications.start_forwarding(subscription, rows[:1])
    rows.insert(0, make_row(1700))
    assert notifications.take_new_notifications(subscription, rows) == [rows[2], rows[0]]
    assert notifications.take_new_notifications(subscription, rows) == []


def test_changed_reminder_replays_none_of_its_earlier_notifications():
    subscription = Subscription(reminders={"r": AwaitedReminder(2000, 3000)}, seen_until=1000)
    assert notifications.take_new_notifications(subscription, [make_row(1500, "r")]) == []


def test_row_stays_seen_when_a_short_page_omits_it_and_a_late_row_is_new():
    subscription, rows = Subscription(forwarding_since=0), [make_row(1100 - index) for index in range(70)]
    assert len(notifications.take_new_notifications(subscription, rows)) == 70
    assert notifications.take_new_notifications(subscription, rows[:50]) == []
    assert notifications.take_new_notifications(subscription, [*rows, make_row(900)]) == [make_row(900)]
    notifications.take_new_notifications(subscription, [make_row(9000)])
    assert list(subscription.seen_times) == ["n9000"]


def test_stale_poll_keeps_a_reminder_that_the_sender_has_moved():
    polled_reminders = dict.fromkeys(("moved", "finished"), AwaitedReminder(0, 100))
    subscription = Subscription(reminders=polled_reminders | {"moved": AwaitedReminder(0, 900)})
    rows = [{"id": name, "active": True, "next_fire_at": None} for name in polled_reminders]
    notifications.refresh_reminders(subscription, polled_reminders, rows)
    assert subscription.reminders == {"moved": AwaitedReminder(0, 900)}


def test_polls_are_a_minute_apart_and_one_follows_the_reminder():
    for forwarding_since in (None, 0):
        for fire_at in range(60, 8000, 37):
            reminders = {"r": AwaitedReminder(0, fire_at)}
            subscription, now = Subscription(forwarding_since=forwarding_since, reminders=reminders), 0
            while now <= fire_at:
                previous_at, now = now, notifications.get_next_poll_time(subscription, now)
                assert now - previous_at >= 60
            assert now == fire_at + notifications.FIRE_DELAY_SECONDS


def test_no_address_or_command_is_clickable():
    assert disable_links("Pay at https://shop.example/x, shop.example or /lock 1.5", is_bold=True) == [
        *(Bold("Pay at "), InlineCode("https://shop.example/x"), Bold(", "), InlineCode("shop.example")),
        *(Bold(" or "), InlineCode("/lock"), Bold(" 1.5")),
    ]
