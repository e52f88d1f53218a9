"""When schedules fire, and which notifications are new. The runner acts on the results."""
