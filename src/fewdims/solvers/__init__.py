"""One algorithm a file, and the choice among them in a file of its own."""
