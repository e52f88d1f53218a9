"""Slack's spec, message renderer and onboarding."""
