"""The SQLite file that the workers and the admin commands share, and the keys that encrypt its secrets.

All SQL is in this package. Each table has one module, whose functions return frozen dataclasses.
"""
