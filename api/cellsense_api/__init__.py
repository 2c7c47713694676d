"""The user interfaces: command line, REST service and dashboard."""
