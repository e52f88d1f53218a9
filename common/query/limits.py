"""The limits of one query."""

MAX_SQL_CHARS = 10_000
MAX_CPU_SECONDS = 3
MAX_HEAP_BYTES = 40 * 2**20  # SQLite's own memory, which includes the tables.
MAX_VALUE_BYTES = 2**20
MAX_ROWS = 50_000  # In a table, and in a result.
MAX_FETCHED_CHARS = 8 * 2**20  # From the app, for all tables together.
MAX_RESULT_BYTES = 6 * 2**20  # A CSV file of this size fits every platform.
