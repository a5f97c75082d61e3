"""Plain networks and their losses."""
