"""Reads attached files. A worker imports this package only when the first attachment arrives."""
