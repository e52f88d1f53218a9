"""Discord's spec, message renderer and onboarding."""
