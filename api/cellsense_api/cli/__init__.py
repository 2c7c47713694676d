"""The `cellsense` command line. `commands` declares it; the other modules implement it."""

from cellsense_api.cli.commands import app, main

__all__ = ["app", "main"]
