"""A stream's URL as people type it. It shows only its host, as makers put passwords in the path and the query too."""

import os
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, unquote

from desnow.model.errors import DesnowError

PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
CAMERA_PREFIX = "camera:"

_SCHEME = re.compile(r"\s*([a-z][a-z0-9+]+)://", re.IGNORECASE)
_PLACE = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?([/?].*)?", re.IGNORECASE | re.DOTALL)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_URL_CHARACTERS = "%/:?#[]@!$&'()*+,;="


class WrongPasswordError(DesnowError):
    pass


def is_url(text: str) -> bool:
    return bool(_SCHEME.match(text) or _VARIABLE.fullmatch(text))


def is_live(text: str) -> bool:
    return is_url(text) or text.lower().startswith((CAMERA_PREFIX, "/dev/video", "/dev/v4l/"))


def with_variables(text: str) -> str:
    """`${NAME}` comes from the environment. Within a login or a query, its value is taken to the letter."""

    def value_of(match: re.Match[str]) -> str:
        if (value := os.environ.get(match[1])) is None:
            raise DesnowError(f"the environment variable {match[1]} is not set")
        before, after = text[: match.start()], text[match.end() :]
        is_secret = "://" in before and ("@" in after or before.endswith("="))
        return quote(value.rstrip("\r\n"), safe="") if is_secret else value.rstrip("\r\n")

    return _VARIABLE.sub(value_of, text)


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    logins: tuple[tuple[str, str], ...] = field(repr=False, compare=False)
    """Users and passwords to try. `%41` may be an escape or may be itself, so there can be two."""

    @classmethod
    def parse(cls, text: str) -> Self:
        text = with_variables(text).strip()
        if not (start := _SCHEME.match(text)) or (scheme := start[1].lower()) not in PORTS:
            raise DesnowError(f"an address starts with {', '.join(f'{name}://' for name in PORTS)}")
        rest = text[start.end() :]
        ends = [-1, *(index for index, character in enumerate(rest) if character == "@")]
        readings = [
            (rest[: max(end, 0)], place)
            for end in ends
            if (place := _PLACE.fullmatch(rest, end + 1))
            and 0 < int(place[2] or 1) < 2**16
            and "/" not in rest[: max(end, 0)].partition(":")[0]
        ]
        if len(readings) > 1:
            raise DesnowError("an address can be read in two ways: write each @ in its password or path as %40")
        if not readings:
            raise DesnowError(f"an address has no valid host or port: write {scheme}://USER:PASSWORD@HOST:PORT/PATH")
        login, place = readings[0]
        user, _, password = login.partition(":")
        logins = (
            dict.fromkeys(
                [
                    (unquote(user, errors="surrogateescape"), unquote(password, errors="surrogateescape")),
                    (user, password),
                ]
            )
            if login
            else {}
        )
        path = quote(place[3] or "", _URL_CHARACTERS, errors="surrogateescape")
        return cls(scheme, place[1].lower(), int(place[2] or PORTS[scheme]), path, tuple(logins))

    @property
    def is_rtsp(self) -> bool:
        return self.scheme.startswith("rtsp")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}"

    def urls(self) -> list[str]:
        """Secret: one for each login."""
        logins = [":".join(quote(part, "", errors="surrogateescape") for part in login) + "@" for login in self.logins]
        return [f"{self.scheme}://{login}{self.host}:{self.port}{self.path}" for login in logins or [""]]

    def refusal(self) -> WrongPasswordError:
        return WrongPasswordError(
            f"{self} refused the user name or password" if self.logins else f"{self} wants a user name and password"
        )
