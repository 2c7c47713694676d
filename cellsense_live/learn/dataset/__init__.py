"""Feature matrices grouped by well, and the study design that determines their folds."""
