"""Fake servers for the chat platforms, the app and the model providers."""
