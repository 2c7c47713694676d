"""Motion features of tracks."""
