"""The colours that the figures and the report share."""

# Okabe and Ito's colours, then some of Paul Tol's, chosen for colour-blind readers. Markers differ too.
GROUP_COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#332288",
    "#999933",
    "#882255",
    "#222222",
    "#44aa99",
    "#999999",
)
BLUE = GROUP_COLOURS[0]
RED = GROUP_COLOURS[5]
DARK_RED = GROUP_COLOURS[8]
INK = "#1f2933"
MUTED = "#66727f"
PALE = "#c3ccd5"
GRID = "#e8ecf0"

# The 95% point of χ² with two degrees of freedom: the squared radius of a group's ellipse.
ELLIPSE_CHI2 = 5.991464547107979
FLATTEST_TRUE_SCALE = 2.5  # of one axis's spread to the other's; a flatter cloud is stretched
MOST_ARROWS = 16
ARROW_COSINE = 0.97  # of the least angle between two arrows, where there are too many to draw
MOST_BARS = 25
MOST_NAMED_ROWS = 60
MOST_NAMED_OUTLIERS = 8
LONGEST_LABEL = 28


def shortened(name: str) -> str:
    """Make a name fit a figure: one line, of printable characters."""
    line = "".join(letter if letter.isprintable() else " " for letter in name)
    return line if len(line) <= LONGEST_LABEL else f"{line[: LONGEST_LABEL - 9]}…{line[-8:]}"
