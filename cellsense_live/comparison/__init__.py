"""Effects of conditions relative to a control, with wells as replicates. It needs no model."""
