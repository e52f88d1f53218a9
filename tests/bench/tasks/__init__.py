"""A trader's tasks, each checked against the app's data. `section` is the entry point."""
