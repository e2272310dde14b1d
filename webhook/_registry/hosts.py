"""What the policy says about a host."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from webhook._model.image_names import DOCKER_HUB, ImageName
from webhook._policy.schema import Registry

_HUB_API = "registry-1.docker.io"
_UNLISTED = Registry(host="*")


@dataclass(frozen=True, slots=True)
class Location:
    """Where a repository is served: its registry, or a mirror of the registry `mirror_of`."""

    host: str
    path: str
    mirror_of: str | None = None


def host_matches(pattern: str, host: str) -> bool:
    """As the kubelet matches: the same port, as many labels, and a glob for each label."""
    if pattern == host:
        return True
    (pattern_name, _, pattern_port), (name, _, port) = pattern.partition(":"), host.partition(":")
    globs, labels = pattern_name.split("."), name.split(".")
    return pattern_port == port and len(globs) == len(labels) and all(map(fnmatchcase, labels, globs))


class Hosts:
    def __init__(self, registries: Sequence[Registry]) -> None:
        self._entries: dict[str, Registry] = {}
        for registry in registries:
            self._entries.setdefault(_canonical(registry.host), registry)
        self._mirrors = {_canonical(mirror.partition("/")[0]) for entry in registries for mirror in entry.mirrors}

    def settings(self, host: str) -> Registry:
        """The entry that names the host, else the first whose pattern matches it."""
        host = _canonical(host)
        matching = (entry for pattern, entry in self._entries.items() if host_matches(pattern, host))
        return self._entries.get(host) or next(matching, _UNLISTED)

    def lists(self, host: str) -> bool:
        """A pattern does not count: whoever owns a name under it chooses that name's address."""
        host = _canonical(host)
        return "*" not in host and (host in self._entries or host in self._mirrors)

    def base_url(self, host: str) -> str:
        scheme = "http" if self.settings(host).plain_http else "https"
        return f"{scheme}://{_HUB_API if host == DOCKER_HUB else host}"

    def locations(self, name: ImageName) -> list[Location]:
        mirrors = (f"{mirror.rstrip('/')}/{name.path}".partition("/") for mirror in self.settings(name.host).mirrors)
        return [*(Location(host, path, name.host) for host, _, path in mirrors), Location(name.host, name.path)]


def _canonical(host: str) -> str:
    host = host.lower().removesuffix(":443")
    return DOCKER_HUB if host in (_HUB_API, "index.docker.io") else host
