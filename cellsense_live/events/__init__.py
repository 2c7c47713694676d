"""Events in the life of a cell: its death, and the survival of a population."""
