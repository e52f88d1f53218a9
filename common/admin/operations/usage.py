"""Model tokens and cost per day."""

from datetime import timedelta

from common.admin.operations import records
from common.state import settings, usage
from common.state.database import Database
from common.state.usage import DailyUsage


def list_daily_usage(database: Database, *, days: int = 30, binding: str | None = None) -> list[DailyUsage]:
    """Return each of the last `days` days, oldest first, including those without usage."""
    today = settings.get_local_time(database).date()
    iso_days = [(today - timedelta(days=offset)).isoformat() for offset in reversed(range(days))]
    binding_id = records.find_binding(database, binding).id if binding else None
    totals = {total.day: total for total in usage.list_daily_totals(database, iso_days[0], binding_id)}
    return [totals.get(day) or DailyUsage(day) for day in iso_days]
