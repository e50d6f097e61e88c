"""The value of -k."""


def parse_count(text: str) -> int | float | str:
    """A count, a fraction, or else the text, which may name a rule."""
    try:
        return int(text) if text.lstrip("-+").isdecimal() else float(text)
    except ValueError:
        return text
