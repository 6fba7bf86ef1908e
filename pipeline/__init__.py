"""Decode, tile, infer, stitch and encode: plain stages, and one module that runs them on threads."""
