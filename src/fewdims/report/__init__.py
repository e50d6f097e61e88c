"""One self-contained page that explains an analysis."""
