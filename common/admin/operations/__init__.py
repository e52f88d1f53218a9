"""The admin operations, which the CLI, the guided setup and the console all call.

Each takes the database and unvalidated input. Invalid input raises `UserFacingError` and changes nothing. A
change is one durable transaction that includes its audit row.

A result is a frozen dataclass that holds no secret. Its field names are the keys of the `--json` output, so
they must not be renamed.

In an `update_*`, None leaves a value unchanged, and "" clears an optional one. With `should_check`, the
service validates the values before anything is stored.
"""
