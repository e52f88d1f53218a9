"""Chat commands. `registry` has the one table that parsing, `/help` and the menu are built from."""
