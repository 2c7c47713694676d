"""The size and shape of cells."""
