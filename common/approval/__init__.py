"""Approval of writes. `request`, `diff`, `prompt` and `replies` do no I/O; `manager` sends and waits."""
