"""Micro-Manager configurations, and the driver process that owns their devices."""
