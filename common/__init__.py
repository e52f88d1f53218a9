"""Every rule of otw-chat, written once. docs/architecture.md follows a message through these packages."""

__version__ = "0.2.0"
