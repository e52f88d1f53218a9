"""Stores a model's responses with placeholders for ids and dates, so that they replay on any day and app."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from string import Template

from common.resources import load_profiles
from tests.bench.tasks.journal import ZONE, get_month_start

DIRECTORY = Path(__file__).with_name("recordings")
TABLES = ("trades", "categories", "strategies", "todos", "portfolios", "portfolio_assets", "watchlists")


def list_row_placeholders(app):
    """Name each row by its table, its label and its rank by age among the rows with that label."""
    placeholders = {}
    for table in TABLES:
        rank_by_label = {}
        for row in sorted(app.list_rows(table), key=lambda row: row.get("entry_at") or "", reverse=True):
            label = re.sub(r"\W", "_", load_profiles()[table].format_label(row).lower(), flags=re.ASCII)
            rank_by_label[label] = rank = rank_by_label.get(label, 0) + 1
            placeholders[f"{table}_{label}_{rank}"] = row["id"]
            if row.get("open_qty"):  # A model repeats this time when it adds an entry.
                entry_at = datetime.fromisoformat(row["entry_at"]).astimezone(ZONE)
                placeholders[f"{table}_{label}_{rank}_entry_at"] = entry_at.isoformat()
    return placeholders


def list_date_placeholders(task, sent_at):
    days = {"today": 0, "yesterday": -1, "tomorrow": 1}
    dates = {name: sent_at + timedelta(days=offset) for name, offset in days.items()}
    placeholders = {}
    if "last_month" in task.date_names:
        month_start = get_month_start(0)
        dates = {"month_start": month_start, "last_month_end": month_start - timedelta(days=1)}
        placeholders["last_month"] = f"{get_month_start(1):%Y-%m}"
    if "quarter" in task.date_names:
        months_ago = (sent_at.month - 1) % 3
        dates = {
            "quarter_start": get_month_start(months_ago),
            "next_quarter": (next_quarter := get_month_start(months_ago - 3)),
            "quarter_end": next_quarter - timedelta(days=1),
        }
    return (
        {name: f"{date:%Y-%m-%d}" for name, date in dates.items()}
        | placeholders
        | {f"time_plus_{minutes}": f"{sent_at + timedelta(minutes=minutes):%H:%M}" for minutes in (0, 2)}
        | {"utc_time": f"T{sent_at.astimezone(UTC):%H:%M}", "utc_offset": sent_at.isoformat()[-6:]}
        | {"offset_field": f'"tz_offset_minutes": {sent_at.utcoffset() // timedelta(minutes=1)}'}
    )


def to_template(response, placeholders):
    """Return `response`, a dict of "text" and "calls", with each value of `placeholders` as its name."""
    text = json.dumps(response, ensure_ascii=False).replace("$", "$$")
    names = {value: name for name, value in placeholders.items()}
    values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    # The offset is a JSON number, so its placeholder goes inside a string to keep the template valid JSON.
    text = re.sub(values, lambda match: f"${{{names[match[0]]}}}", text)
    return json.loads(text.replace("${offset_field}", '"tz_offset_minutes": "${offset}"'))


def fill_template(template, placeholders):
    text = json.dumps(template, ensure_ascii=False).replace(
        '"tz_offset_minutes": "${offset}"', "${offset_field}"
    )
    return json.loads(Template(text).substitute(placeholders))


def load_recording(task):
    path = DIRECTORY / f"{task.number:02}.json"
    return json.loads(path.read_text()) if path.exists() else None


def save_recording(task, templates):
    DIRECTORY.mkdir(exist_ok=True)
    (DIRECTORY / f"{task.number:02}.json").write_text(
        json.dumps(templates, ensure_ascii=False, indent=1) + "\n"
    )
