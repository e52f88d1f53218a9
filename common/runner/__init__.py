"""From a message to its answer: `dispatcher` records it, `session` routes it, `executor` runs it."""
