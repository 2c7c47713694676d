"""A simulated cell culture and brightfield microscope, with ground truth."""
