"""The stages that `pipeline.py` calls, their checkpoints, and their scheduling."""
