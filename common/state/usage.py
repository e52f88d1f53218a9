"""Model tokens and cost: per day in the `usage` table, and per chat in `senders`."""

from dataclasses import dataclass

from common.state import settings
from common.state.database import Database

CACHED_TOKENS_PER_BUDGET_TOKEN = 10
_INCREMENT_USAGE = (
    "tokens = tokens + ?1, cost = coalesce(cost + ?2, cost, ?2), cached_tokens = cached_tokens + ?3"
)


@dataclass(frozen=True, slots=True)
class Usage:
    tokens: int = 0
    cost: float | None = None  # None if no provider reported a cost.
    cached_tokens: int = 0  # The part of `tokens` that was read from a prompt cache.

    @property
    def budget_tokens(self) -> int:
        """The count that `daily-tokens` limits."""
        return self.tokens - self.cached_tokens + self.cached_tokens // CACHED_TOKENS_PER_BUDGET_TOKEN


@dataclass(frozen=True, slots=True)
class DailyUsage:
    """The field names are the keys of `usage --json`."""

    day: str
    tokens: int = 0
    cost: float | None = None
    cached_tokens: int = 0


def add_usage(
    database: Database,
    binding_id: int,
    sender_id: int,
    tokens: int,
    cost: float | None,
    cached_tokens: int = 0,
) -> None:
    increments = (tokens, cost, cached_tokens)
    with database.begin_transaction():
        database.execute_sql(f"UPDATE senders SET {_INCREMENT_USAGE} WHERE id = ?4", *increments, sender_id)
        database.execute_sql(
            "INSERT INTO usage (binding_id, day, tokens, cost, cached_tokens)"
            " SELECT id, ?5, ?1, ?2, ?3 FROM bindings WHERE id = ?4"
            f" ON CONFLICT (binding_id, day) DO UPDATE SET {_INCREMENT_USAGE}",
            *increments,
            binding_id,
            _get_today(database),
        )


def get_today_usage(database: Database, binding_id: int) -> Usage:
    row = database.fetch_one(
        "SELECT tokens, cost, cached_tokens FROM usage WHERE binding_id = ? AND day = ?",
        binding_id,
        _get_today(database),
    )
    return Usage(*row) if row else Usage()


def get_chat_usage(database: Database, sender_id: int) -> Usage:
    row = database.fetch_one("SELECT tokens, cost, cached_tokens FROM senders WHERE id = ?", sender_id)
    return Usage(*row) if row else Usage()


def list_daily_totals(database: Database, first_day: str, binding_id: int | None = None) -> list[DailyUsage]:
    """Return each day since `first_day` that has usage, for one binding or summed over all."""
    rows = database.fetch_all(
        "SELECT day, sum(tokens), sum(cost), sum(cached_tokens) FROM usage"
        " WHERE day >= ?1 AND (?2 IS NULL OR binding_id = ?2) GROUP BY day",
        first_day,
        binding_id,
    )
    return [DailyUsage(*row) for row in rows]


def _get_today(database: Database) -> str:
    return settings.get_local_time(database).date().isoformat()
