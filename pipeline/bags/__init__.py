"""ROS bags. The modules within need the `[ros]` extra."""

from pathlib import Path

BAG_SUFFIXES = (".bag", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


def bag_suffix(path: Path) -> str | None:
    return next((suffix for suffix in BAG_SUFFIXES if path.name.lower().endswith(suffix)), None)
