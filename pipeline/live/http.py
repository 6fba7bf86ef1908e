"""MJPEG, HLS and other streams over HTTP.

Python fetches and FFmpeg only reads. FFmpeg's own client would follow a redirect or a playlist to any host, and checks
no certificate.
"""

import ssl
from contextlib import ExitStack
from functools import cache
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from desnow.model.errors import DesnowError, first_line
from desnow.pipeline.live.address import PORTS, Address
from desnow.pipeline.source import LENIENT_TAGS

PLAYLIST_STALL_S = 30
OPTIONS = {
    "protocol_whitelist": "none",
    "analyzeduration": "500000",
    "fpsprobesize": "0",
    "http_persistent": "0",  # it works only with FFmpeg's client
    "http_multiple": "0",
    "live_start_index": "-2",
}


def open_http(address: Address, silence_s: float, resources: ExitStack) -> InputContainer:
    for login in address.logins or [None]:
        client = _Client(address, login, silence_s)
        try:
            body = client.get(f"{address}{address.path}")
        except _UnauthorisedError:
            continue
        resources.callback(body.close)
        container: InputContainer = av.open(
            body, "r", container_options=OPTIONS, io_open=client.open_part, timeout=PLAYLIST_STALL_S, **LENIENT_TAGS
        )
        return resources.enter_context(container)
    raise address.refusal()


class _UnauthorisedError(DesnowError):
    pass


class _Body:
    def __init__(self, response: Any) -> None:
        self.name, self.close, self._response = response.url, response.close, response

    def read(self, size: int) -> bytes:
        """What has arrived. A broken connection ends the stream, as FFmpeg cannot pass an exception on cleanly."""
        try:
            data: bytes = self._response.read1(size)
        except (OSError, HTTPException):
            self.close()
            return b""
        return data


class _Client(request.BaseHandler):
    def __init__(self, address: Address, login: tuple[str, str] | None, silence_s: float) -> None:
        self._address, self._silence_s = address, silence_s
        passwords = request.HTTPPasswordMgrWithDefaultRealm()
        if login:
            passwords.add_password(None, str(address), *login)
        logins = request.HTTPDigestAuthHandler(passwords), request.HTTPBasicAuthHandler(passwords)
        secure = request.HTTPSHandler(context=_certificates())
        self._opener = request.build_opener(self, request.ProxyHandler({}), secure, *logins)

    def default_open(self, wanted: request.Request) -> None:
        """urllib asks this first about every request, redirects included."""
        url, address = urlsplit(wanted.full_url), self._address
        given = address.scheme, address.host.strip("[]"), address.port
        if (url.scheme, url.hostname, url.port or PORTS.get(url.scheme)) != given:
            other = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
            raise DesnowError(f"{address} points to {other}, which is not the address that was given")

    def get(self, url: str, headers: dict[str, str] | None = None) -> _Body:
        try:
            return _Body(self._opener.open(request.Request(url, headers=headers or {}), timeout=self._silence_s))
        except HTTPError as error:
            if error.fp:
                error.close()
            kind = _UnauthorisedError if error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) else DesnowError
            raise kind(f"{self._address} answered with status {error.code}") from None
        except OSError as error:
            cause = error.reason if isinstance(error, URLError) and isinstance(error.reason, OSError) else error
            raise DesnowError(f"cannot reach {self._address}: {cause.strerror or first_line(cause)}") from None
        except (HTTPException, ValueError):
            raise DesnowError(f"{self._address} does not speak HTTP as expected") from None

    def open_part(self, url: str, _flags: int, options: dict[str, str]) -> _Body:
        is_range = "end_offset" in options
        return self.get(
            url, {"Range": f"bytes={options['offset']}-{int(options['end_offset']) - 1}"} if is_range else {}
        )


@cache
def _certificates() -> ssl.SSLContext:
    return ssl.create_default_context()
