"""Who may see the cameras."""

import hmac
import ipaddress
from base64 import b64decode
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from desnow.model.errors import DesnowError


def guard(host: str, token: str | None) -> Middleware:
    if not token and not _is_loopback(host):
        raise DesnowError(f"listening on {host} shows the cameras to other machines: set a token, or DESNOW_TOKEN")

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if token:
            if not hmac.compare_digest(_offered_token(request), token.encode()):
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="desnow", charset="UTF-8"'})
        # Another site's page could reach loopback by pointing its own name at it.
        elif not _is_loopback(_host_of(request)):
            raise web.HTTPForbidden(text="Open this page as localhost, or set a token.")
        return await handler(request)

    return check


def _offered_token(request: web.Request) -> bytes:
    """As a bearer token, or as the password of any user, which browsers and players can give."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    return value.encode(errors="surrogateescape")


def _host_of(request: web.Request) -> str:
    with suppress(ValueError):
        return urlsplit("//" + request.headers.get("Host", "")).hostname or ""
    return ""


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
