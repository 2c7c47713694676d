"""Colour palettes that are distinguishable with the common colour vision deficiencies."""

# Okabe and Ito's set, with the yellow darkened to show on white, then four of Paul Tol's.
CATEGORICAL_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#B8A900"),
    *("#332288", "#882255", "#44AA99", "#000000"),
)
GREY = "#6E6E6E"
"""For the control, and for cells with no label."""

OVERLAY_COLOURS = ("#56B4E9", "#E69F00", "#00C896", "#F0E442", "#F08CC8", "#FF6E28", "#A0A0FF")
"""Bright colours for drawing on greyscale images."""
