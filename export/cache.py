"""The user's cache, for what takes long to make: converted checkpoints, engines and their compiled kernels."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from platformdirs import user_cache_path

T = TypeVar("T")

DIGEST_BYTES = 32

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("DESNOW_CACHE") or user_cache_path("desnow", appauthor=False))


def cached(kind: str, key: Mapping[str, object], make: Callable[[], bytes], load: Callable[[bytes], T]) -> T:
    """Load the bytes stored for `key`. They are made anew if they are missing or damaged, or if `load` returns
    something false for them. Of two processes that want the same bytes, one makes them and the other waits."""
    path = cache_folder() / kind / hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    with ExitStack() as lock:
        with suppress(OSError):  # a cache that is read-only, or has no entry, only costs time
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.enter_context(FileLock(path.with_suffix(".lock")))
        with suppress(OSError):
            stored = path.read_bytes()
            digest, data = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
            if digest == hashlib.sha256(data).digest() and (loaded := load(data)):
                return loaded
        data = make()
        try:
            path.write_bytes(hashlib.sha256(data).digest() + data)
        except OSError as error:
            log.warning("cannot write to the cache %s (%s): set DESNOW_CACHE", cache_folder(), error.strerror)
        return load(data)
