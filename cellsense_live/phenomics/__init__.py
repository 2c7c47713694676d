"""Variation of each cell's image features along its track (machine learning phenomics)."""
