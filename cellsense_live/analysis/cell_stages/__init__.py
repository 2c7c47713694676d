"""Per-cell measures and events. Each is one module here, and one line in `registry.py`."""
