"""Training of the cell detector. Start with `python -m training.detector --help`."""
