"""From an assignment's sources to zips that have proved themselves."""
