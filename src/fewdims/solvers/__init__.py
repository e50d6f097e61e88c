"""One algorithm a file, and the choice among them in `policy`."""
