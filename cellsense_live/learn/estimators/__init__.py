"""Classifiers: fitting, their serializable scorers, and aggregation over tracks and wells."""
