"""Microscope control: plans, devices and acquisition."""
