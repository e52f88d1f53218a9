"""The rate limit counts by send time, whatever the order of arrival."""

from hypothesis import given
from hypothesis import strategies as st

from common.gate.rules import RATE_WINDOW_SECONDS, RateLimiter


def count_busiest_minute(send_times):
    counts = (sum(start <= time < start + RATE_WINDOW_SECONDS for time in send_times) for start in send_times)
    return max(counts, default=0)


def test_backlogs_of_two_senders_within_the_limit_are_admitted():
    limiter = RateLimiter()
    first_sender, second_sender = range(0, 300, 10), range(5, 300, 10)
    assert all(limiter.try_acquire(sent_at, 12) for sent_at in [*first_sender, *second_sender])


@given(st.lists(st.integers(0, 300), max_size=40), st.integers(1, 6))
def test_message_is_denied_exactly_when_it_would_overfill_a_minute(send_times, limit):
    limiter, admitted = RateLimiter(), []
    for sent_at in send_times:
        is_expected = count_busiest_minute([*admitted, sent_at]) <= limit
        assert limiter.try_acquire(sent_at, limit) == is_expected
        admitted += [sent_at] * is_expected
