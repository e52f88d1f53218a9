"""Terminal input and output, shared by the CLI, setup and doctor."""
