"""Access control: `rules` decides without I/O, and `authorizer` applies the rules to the stored state."""
