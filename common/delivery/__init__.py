"""Output: `stream` shows a draft of a reply, `outbox` delivers what is final, `channel` makes the calls."""
