"""A worker process: `supervisor` keeps one `binding_connection` for each enabled binding."""
