"""Falling snow from physics, and the scenes and cameras that training puts it in."""
