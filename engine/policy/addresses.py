"""Crawled content never chooses a private address: one is fetched only for a host and port that the operator named."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from engine import urls

_WEB_PORTS = (80, 443)
_CARRY_IPV4 = (ip_network("64:ff9b::/96"), ip_network("::/96"), ip_network("::ffff:0:0/96"))


def named_by(seeds: Iterable[str]) -> frozenset[tuple[str, int]]:
    """A URL with no port names its host's web site, over http and https alike."""
    named = {urls.host_and_port(seed) for seed in seeds}
    return frozenset(named | {(host, other) for host, port in named if port in _WEB_PORTS for other in _WEB_PORTS})


def is_public(address: str) -> bool:
    parsed = ip_address(address)
    if isinstance(parsed, IPv6Address):
        if any(parsed in network for network in _CARRY_IPV4):
            parsed = IPv4Address(int(parsed) & 0xFFFFFFFF)
        elif parsed.sixtofour or parsed.is_site_local or parsed.is_reserved:
            return False
    return parsed.is_global and not parsed.is_multicast
