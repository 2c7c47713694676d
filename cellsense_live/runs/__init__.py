"""Read access to a run directory: tracks, annotations, snapshots and their status."""
