"""The plan and the trained model of `cellsense demo`."""
