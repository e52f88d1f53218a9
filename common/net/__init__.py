"""Outgoing HTTP, server-sent events and bounded parsing of untrusted JSON."""
