"""All that one worker keeps running: caches, the policy, the certificate and the engine over them."""

import os
import tempfile
import time
from pathlib import Path

from webhook._certs.serving import ManagedCertificate, ServingCertificate
from webhook._cluster.api import Api
from webhook._cluster.background import repeat
from webhook._cluster.events import Event, EventWriter
from webhook._cluster.live import LiveCluster
from webhook._cluster.policy_store import PolicyState, PolicyStore
from webhook._cluster.watch import Watch
from webhook._engine.engine import Engine
from webhook._facts.queries import ClusterSource
from webhook._model.kinds import CONFIG_MAP
from webhook._model.objects import Json
from webhook._policy.parse import POLICY_CONFIG_MAP
from webhook._registry.source import Registries
from webhook._server.healing import Healer
from webhook._server.hooks import Hooks
from webhook._server.metrics import Metrics
from webhook._server.settings import Sources

# The Pod's preStop hook creates this, so that callers let go of their connections before the server stops.
DRAINING_FILE = Path(tempfile.gettempdir(), "willrun-draining")
_TICK_SECONDS = 0.5
_WARM_UP_SECONDS = 10


class Service:
    def __init__(self, sources: Sources, shared: Path) -> None:
        """`shared` is a folder that only the workers of this replica use."""
        self.metrics = Metrics()
        self.is_draining = False
        self._watches: list[Watch] = []
        self._events: EventWriter | None = None
        self._policy = PolicyStore(self._emit, shared, is_required=sources.requires_policy)
        if sources.policy:
            self._policy.state = PolicyState(sources.policy)

        cluster: ClusterSource
        self.certificate: ServingCertificate
        if isinstance(sources.cluster, Api):
            cluster = self._follow(sources.cluster, sources)
            self.certificate = sources.certificate or ManagedCertificate(sources.cluster, sources.namespace)
        else:
            assert sources.certificate, "a snapshot has no Secret to keep a certificate in"
            cluster, self.certificate = sources.cluster, sources.certificate
        self.certificate.start()

        images = Registries(lambda: self._policy.state.policy.registries, self.metrics.registry_request)
        engine = Engine(cluster, images, lambda: self._policy.state.policy, sources.namespace)
        self.hooks = Hooks(engine, self.metrics, self._emit)
        if isinstance(sources.cluster, Api):
            healer = Healer(
                sources.cluster, engine, lambda: self._policy.state.policy, sources.namespace, self.metrics, self._emit
            )
            healer.start(shared, lambda: not self._waiting_for())
        repeat("upkeep", self._tick, pause=_TICK_SECONDS)

    def wait_until_ready(self) -> None:
        """A worker takes no connection until its caches are filled, so that those which are ready get the traffic."""
        give_up, is_managed = time.monotonic() + _WARM_UP_SECONDS, isinstance(self.certificate, ManagedCertificate)
        while (self._waiting_for() or (is_managed and not self.certificate.context())) and time.monotonic() < give_up:
            time.sleep(0.02)
        self.update_gauges()

    def readiness(self) -> Json:
        """Once ready, always ready: with the API server away, admitting with a warning beats not answering."""
        state, waiting = self._policy.state, self._waiting_for()
        policy = {"resourceVersion": state.resource_version, "valid": state.is_valid, "mode": state.policy.mode}
        return {"ready": not waiting, "waitingFor": waiting, "pid": os.getpid(), "policy": policy}

    def update_gauges(self) -> None:
        ages: dict[str, float] = {}
        for watch in self._watches:
            ages[watch.kind.name] = max(watch.age, ages.get(watch.kind.name, 0))
        for kind, age in ages.items():
            self.metrics.cache_age.labels(kind).set(age)
        self.metrics.policy_valid.set(self._policy.state.is_valid)
        self.metrics.certificate_expiry.set(self.certificate.expires_at() or 0)

    def _follow(self, api: Api, sources: Sources) -> LiveCluster:
        self._events = EventWriter(api)
        cluster = LiveCluster(api)
        cluster.follow()
        self._watches += cluster.watches.values()
        if sources.policy is None:
            self._watches.append(Watch(api, CONFIG_MAP, self._policy, sources.namespace, POLICY_CONFIG_MAP))
            self._watches[-1].start()
        return cluster

    def _waiting_for(self) -> list[str]:
        return [watch.kind.plural for watch in self._watches if not watch.settled.is_set()]

    def _emit(self, event: Event) -> None:
        if self._events:
            self._events.emit(event)

    def _tick(self) -> None:
        self.is_draining = DRAINING_FILE.exists()
        self._policy.agree()
        self.update_gauges()
