"""Telegram's spec, message renderer and onboarding."""
