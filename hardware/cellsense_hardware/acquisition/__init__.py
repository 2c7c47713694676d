"""Recording a run: the schedule, the capture loop, run control and the preview."""
