"""The part of the command line's output that the service's jobs parse."""

WARNING_PREFIX = "Warning: "
