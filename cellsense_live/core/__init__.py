"""Shared value types, records, errors and alerts. This package imports no other of ours."""
