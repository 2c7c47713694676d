"""Creation of runs from videos, track tables and other runs, and their batch analysis."""
