"""Cameras: sources that do not wait, and that come and go."""
