"""MJPEG, HLS and other streams over HTTP.

Python fetches and FFmpeg only reads. FFmpeg's own client would follow a redirect or a playlist to any host, and checks
no certificate.
"""

import hashlib
import io
import re
import ssl
from collections import deque
from contextlib import ExitStack, suppress
from email.message import Message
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
from desnow.pipeline.demuxing import LENIENT_TAGS
from desnow.pipeline.live.address import PORTS, Address

PLAYLIST_STALL_S = 12  # FFmpeg waits for this twice
OPTIONS = {
    "protocol_whitelist": "none",
    "analyzeduration": "500000",
    "fpsprobesize": "0",
    "http_persistent": "0",  # it works only with FFmpeg's client
    "http_multiple": "0",
    "live_start_index": "-2",
}


def open_http(address: Address, silence_s: float, resources: ExitStack) -> tuple[InputContainer, bool]:
    """Also tells whether it has a known length. Closing `resources` raises the last failure of a later request."""
    for login in address.logins or [None]:
        client = _Client(address, login, silence_s)
        try:
            response = client.get(f"{address}{address.path}")
        except _UnauthorisedError:
            continue
        resources.enter_context(response)
        resources.push(client.raise_failure)
        body, has_length = _Body(response, client), response.length is not None
        if response.headers.get_content_maintype() == "image" and has_length:
            raise DesnowError(f"{address} gives one picture at that path, and not a stream")
        container: InputContainer = av.open(
            body, "r", container_options=OPTIONS, io_open=client.open_part, timeout=PLAYLIST_STALL_S, **LENIENT_TAGS
        )
        return resources.enter_context(container), has_length or container.format.name == "hls"
    raise address.refusal()


class _UnauthorisedError(DesnowError):
    pass


class _Body:
    """FFmpeg cannot pass an exception on cleanly, so a failure ends the bytes, and the client keeps it."""

    def __init__(self, response: Any, client: "_Client") -> None:
        self.name, self.close, self._response, self._client = response.url, response.close, response, client

    def read(self, size: int) -> bytes:
        """What has arrived."""
        with suppress(OSError, HTTPException):
            data: bytes = self._response.read1(size)
            if data or not self._response.length:
                return data
        self._client.failures.append(DesnowError(f"{self._client.address} left or went silent"))
        self.close()
        return b""


class _Digest(request.HTTPDigestAuthHandler):
    """urllib would send a wrong password six times, which locks a camera's account, and it lacks SHA-256."""

    def retry_http_digest_auth(self, req: request.Request, auth: str) -> Any:
        is_refused = req.has_header("Authorization") and not re.search(r'stale="?true', auth, re.IGNORECASE)
        if not is_refused and (response := super().retry_http_digest_auth(req, auth)):
            return response
        raise HTTPError(req.full_url, HTTPStatus.UNAUTHORIZED, "", Message(), None)

    def get_algorithm_impls(self, algorithm: str) -> Any:
        def digest(text: str) -> str:
            return hashlib.new(
                {"SHA-256": "sha256", "SHA": "sha1"}.get(algorithm.upper(), "md5"), text.encode()
            ).hexdigest()

        return digest, lambda secret, data: digest(f"{secret}:{data}")


class _Client(request.BaseHandler):
    def __init__(self, address: Address, login: tuple[str, str] | None, silence_s: float) -> None:
        self.address, self._silence_s = address, silence_s
        self.failures: deque[DesnowError] = deque(maxlen=1)
        passwords = request.HTTPPasswordMgrWithDefaultRealm()
        if login:
            passwords.add_password(None, str(address), *login)
        logins = _Digest(passwords), request.HTTPBasicAuthHandler(passwords)
        secure = request.HTTPSHandler(context=_certificates())
        self._opener = request.build_opener(self, request.ProxyHandler({}), secure, *logins)

    def default_open(self, wanted: request.Request) -> None:
        """urllib asks this first about every request, redirects included."""
        url, address = urlsplit(wanted.full_url), self.address
        given = address.scheme, address.host.strip("[]"), address.port
        if (url.scheme, url.hostname, url.port or PORTS.get(url.scheme)) != given:
            other = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
            raise DesnowError(f"{address} points to {other}, which is not the address that was given")

    def get(self, url: str, headers: dict[str, str] | None = None) -> Any:
        try:
            return self._opener.open(request.Request(url, headers=headers or {}), timeout=self._silence_s)
        except HTTPError as error:
            if error.fp:
                error.close()
            kind = _UnauthorisedError if error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) else DesnowError
            raise kind(f"{self.address} answered with status {error.code}") from None
        except OSError as error:
            cause = error.reason if isinstance(error, URLError) and isinstance(error.reason, OSError) else error
            raise DesnowError(f"cannot reach {self.address}: {cause.strerror or first_line(cause)}") from None
        except (HTTPException, ValueError):
            raise DesnowError(f"{self.address} does not speak HTTP as expected") from None

    def open_part(self, url: str, _flags: int, options: dict[str, str]) -> "_Body | io.BytesIO":
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options['offset']}-{int(options['end_offset']) - 1}"
        try:
            return _Body(self.get(url, headers), self)
        except DesnowError as error:
            self.failures.append(error)
            return io.BytesIO()

    def raise_failure(self, kind: type[BaseException] | None, *_: object) -> None:
        if self.failures and (kind is None or issubclass(kind, Exception)):
            raise self.failures[0] from None


@cache
def _certificates() -> ssl.SSLContext:
    return ssl.create_default_context()
