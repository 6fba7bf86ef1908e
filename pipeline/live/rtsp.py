"""Opening RTSP, to read or to publish. FFmpeg's errors quote the URL, so none of them leaves this module whole."""

import asyncio
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar

import av
from av.container import InputContainer, OutputContainer

from desnow.model.errors import DesnowError
from desnow.pipeline.demuxing import IS_PYAV_18, LENIENT_TAGS
from desnow.pipeline.live.address import Address

T = TypeVar("T")

HANDSHAKE_S = 10
KNOCKS, KNOCK_EVERY_S = 5, 1
# PyAV 18 holds the GIL while a publish starts, so every camera waits for as long as this server does.
PUBLISH_SILENCE_S = 0.8 if IS_PYAV_18 else 5
OPTIONS = {"rtsp_transport": "tcp", "protocol_whitelist": "tcp,tls,rtp", "tls_verify": "0"}  # cameras sign their own
# The description has all that a decoder needs, and frames read while probing would come late.
READ_OPTIONS = OPTIONS | {"probesize": "32", "fpsprobesize": "0", "allowed_media_types": "video+audio"}

# Run by a child process, whose GIL is its own.
_REHEARSAL = f"""
import av, sys
with av.open(input(), "w", "rtsp", container_options={OPTIONS | {"timeout": f"{HANDSHAKE_S}000000"}}) as container:
    container.add_stream("mpeg4", 25)
    try:
        container.start_encoding()
    except av.FFmpegError as error:
        print(error.errno, error.strerror)
"""


class SlowServerError(DesnowError):
    pass


def open_rtsp(address: Address, silence_s: float) -> InputContainer:
    def attempt(url: str) -> InputContainer:
        container: InputContainer = av.open(
            url, "r", "rtsp", container_options=READ_OPTIONS, timeout=(HANDSHAKE_S, silence_s), **LENIENT_TAGS
        )
        return container

    return _with_each_login(address, attempt)


def publish_rtsp(address: Address, start: Callable[[OutputContainer], None], was_slow: bool) -> OutputContainer:
    """`start` adds the streams and writes the header. A server that was too slow last time is first tried from another
    process. That also tells a wrong password, which servers are slow to refuse on purpose."""

    def attempt(url: str) -> OutputContainer:
        if was_slow and IS_PYAV_18:
            _rehearse(url)
        options = OPTIONS | {"timeout": str(round(PUBLISH_SILENCE_S * 1e6))}
        container = av.open(url, "w", "rtsp", container_options=options)
        try:
            start(container)
        except av.FFmpegError as error:
            container.close()
            # FFmpeg reports a server's silence as invalid data.
            if isinstance(error, av.InvalidDataError | av.error.TimeoutError):
                raise SlowServerError(f"{address} did not take the stream in time") from None
            raise
        return container

    return _with_each_login(address, attempt)


def _rehearse(url: str) -> None:
    answer = subprocess.run([sys.executable, "-P", "-c", _REHEARSAL], input=url, capture_output=True, text=True).stdout
    if answer:
        av.error.err_check(-int(answer.split()[0]))


def _with_each_login(address: Address, attempt: Callable[[str], T]) -> T:
    try:
        asyncio.run(_knock(address))
    except TimeoutError:
        raise DesnowError(f"{address} does not answer") from None
    except (OSError, UnicodeError) as error:
        cause = "no such host" if isinstance(error, UnicodeError) else error.strerror or "connection refused"
        raise DesnowError(f"cannot reach {address}: {cause}") from None
    for url in address.urls():
        try:
            return attempt(url)
        except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
            continue
        except av.HTTPNotFoundError:
            raise DesnowError(f"{address} has no stream at that path") from None
        except av.FFmpegError as error:
            raise DesnowError(f"{address} failed: {error.strerror}") from None
    raise address.refusal()


async def _knock(address: Address) -> None:
    """Wait for any answer. A slow camera needs a long time-out, and one that is starting up needs a fresh connection
    the moment that it is back, so new tries begin while the earlier ones still wait."""

    async def knock(delay_s: float) -> None:
        await asyncio.sleep(delay_s)
        reader, writer = await asyncio.open_connection(address.host.strip("[]"), address.port)
        try:
            writer.write(b"OPTIONS * RTSP/1.0\r\nCSeq: 1\r\n\r\n")
            await reader.read(1024)
        finally:
            writer.close()

    knocks = (knock(number * KNOCK_EVERY_S) for number in range(KNOCKS))
    await next(asyncio.as_completed(list(knocks), timeout=KNOCKS * KNOCK_EVERY_S))
