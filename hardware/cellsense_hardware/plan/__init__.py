"""Plans: their schema, their resolution against a microscope, and their validation."""
