"""One agent run: the model loop, its system prompt and history, and the tools that it calls."""
