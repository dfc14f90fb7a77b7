"""Rate limits. They live in memory only, so no visitor's address is ever written down."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from ipaddress import IPv6Address, ip_address

from starlette.exceptions import HTTPException
from starlette.requests import Request

_MOST_KEYS = 50_000


class RateLimit:
    """Allows each key a burst, and then one more every `seconds`."""

    def __init__(self, burst: int, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds
        self._credit = (burst - 1) * seconds
        self._clock = clock
        self._rested_at: OrderedDict[Hashable, float] = OrderedDict()
        self._lock = threading.Lock()

    def wait(self, key: Hashable) -> float:
        return max(0.0, self._rested_at.get(key, -math.inf) - self._credit - self._clock())

    def take(self, key: Hashable) -> float:
        """Returns 0 if the key may go ahead, and else the seconds until it may."""
        with self._lock:
            if wait := self.wait(key):
                return wait
            self._rested_at[key] = max(self._rested_at.pop(key, -math.inf), self._clock()) + self._seconds
            if len(self._rested_at) > _MOST_KEYS:
                self._rested_at.popitem(last=False)
            return 0.0


def refuse_for(seconds: float, what: str) -> None:
    if whole := math.ceil(seconds):
        raise HTTPException(429, f"too many {what}. Try again in {whole} s", {"retry-after": str(whole)})


def client_of(request: Request) -> str:
    """One IPv6 subscriber has a whole /64 to choose addresses from."""
    name = request.client.host if request.client else ""
    try:
        address = ip_address(name)
    except ValueError:
        return name
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or address.packed[:8].hex())
    return name
