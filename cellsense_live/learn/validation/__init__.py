"""Cross-validation, accuracy metrics, permutation tests and feature importance."""
