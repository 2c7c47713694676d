"""Readers for videos, track tables, study sheets and plate layouts from other programs."""
