"""Detections to tracks: linking, drift correction, clustering and quality metrics."""
