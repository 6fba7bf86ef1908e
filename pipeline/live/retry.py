"""How long to wait before the next try."""

from desnow.pipeline.live.address import WrongPasswordError

FIRST_S, LONGEST_S = 0.05, 0.6
AFTER_REFUSAL_S = 60  # cameras lock an account that keeps failing


class BackOff:
    def __init__(self) -> None:
        self._wait_s = FIRST_S

    def after(self, error: Exception) -> float:
        wait_s, self._wait_s = self._wait_s, min(2 * self._wait_s, LONGEST_S)
        return AFTER_REFUSAL_S if isinstance(error, WrongPasswordError) else wait_s
