"""Giving an unscheduled Pod the toleration that it missed while willrun was away."""

import fcntl
import logging
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import orjson

from webhook._cluster.api import Api, ApiError
from webhook._cluster.background import repeat
from webhook._cluster.events import Event
from webhook._cluster.watch import Watch
from webhook._engine.engine import Engine
from webhook._engine.repairs import plan_repair
from webhook._model.kinds import POD
from webhook._model.objects import Json, condition, dig, name_of, namespace_of
from webhook._model.shape import MalformedError
from webhook._policy.schema import Policy
from webhook._server.metrics import Metrics

_UNSCHEDULED = "spec.nodeName=,status.phase=Pending"
_JSON_PATCH = "application/json-patch+json"
_PAUSE_SECONDS = 1.0
_RETRY_SECONDS = 20.0  # For a Pod that gets nothing now. Two tries fit into a minute.
_RIGHTS_SECONDS = 30.0
_LOOK_UP_SECONDS = 5.0
_BREATH_SECONDS = 0.005  # Between two Pods, so that thousands of them do not hold up this worker's reviews.

_log = logging.getLogger(__name__)


class Unschedulable:
    """A Store of the Pods that the scheduler has turned down, until each is found to need nothing from us."""

    def __init__(self) -> None:
        self._pods: dict[str, bytes] = {}  # By UID. JSON takes far less memory than its objects.
        self._due_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def replace(self, objects: Iterable[Json]) -> None:
        pods = {pod["metadata"]["uid"]: _packed(pod) for pod in objects if _is_turned_down(pod)}
        with self._lock:
            self._pods, self._due_at = pods, {}

    def put(self, obj: Json) -> None:
        self.delete(obj)
        if _is_turned_down(obj):
            with self._lock:
                self._pods[obj["metadata"]["uid"]] = _packed(obj)

    def delete(self, obj: Json) -> None:
        with self._lock:
            self._pods.pop(obj["metadata"]["uid"], None)
            self._due_at.pop(obj["metadata"]["uid"], None)

    def make_all_due(self) -> None:
        with self._lock:
            self._due_at = {}

    def for_each_due(self, is_settled_by: Callable[[Json], bool]) -> None:
        now = time.monotonic()
        with self._lock:
            due = [(uid, packed) for uid, packed in self._pods.items() if self._due_at.get(uid, now) <= now]
        for uid, packed in due:
            with self._lock:
                if self._pods.get(uid) is not packed:
                    continue
                self._due_at[uid] = time.monotonic() + _RETRY_SECONDS  # First, so that a failure holds up no other.
            if is_settled_by(orjson.loads(packed)):
                with self._lock:
                    if self._pods.get(uid) is packed:  # Otherwise it has changed, and is due again.
                        del self._pods[uid]
                        self._due_at.pop(uid, None)
            time.sleep(_BREATH_SECONDS)


class Healer:
    """One worker of each replica heals. Replicas may race, and the Pod's resourceVersion lets only one of them win."""

    def __init__(
        self,
        api: Api,
        engine: Engine,
        policy: Callable[[], Policy],
        own_namespace: str,
        metrics: Metrics,
        emit: Callable[[Event], None],
    ) -> None:
        self._api = api
        self._engine = engine
        self._policy = policy
        self._own_namespace = own_namespace
        self._metrics = metrics
        self._emit = emit
        self._pods = Unschedulable()
        self._watch: Watch | None = None
        self._ask_rights_at = 0.0
        self._last_policy: Policy | None = None

    def start(self, shared: Path, is_ready: Callable[[], bool]) -> None:
        """`shared` is a folder that only the workers of this replica use."""
        turn = (shared / "healing.lock").open("a")

        def step() -> None:
            try:
                fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Held until this worker ends.
            except BlockingIOError:
                return
            if is_ready():
                self.heal_due()

        repeat("healing", step, pause=_PAUSE_SECONDS)

    def heal_due(self) -> None:
        self._follow_rights()
        if (policy := self._policy()) is not self._last_policy:
            self._last_policy = policy
            self._pods.make_all_due()
        self._pods.for_each_due(self._heal)

    def _follow_rights(self) -> None:
        if time.monotonic() < self._ask_rights_at:
            return
        try:
            is_allowed = all(self._may(verb) for verb in ("patch", "watch"))
        except ApiError:
            return  # The watches already say that the API server is away.
        self._ask_rights_at = time.monotonic() + _RIGHTS_SECONDS
        if is_allowed and not self._watch:
            self._watch = Watch(self._api, POD, self._pods, fields=_UNSCHEDULED)
            self._watch.start()
        elif self._watch and not is_allowed:
            self._watch.stop()
            self._watch = None
            self._pods.replace(())

    def _may(self, verb: str) -> bool:
        review = {"spec": {"resourceAttributes": {"verb": verb, "resource": POD.plural}}}
        answer = self._api.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", body=review)
        return dig(answer, "status", "allowed") is True

    def _heal(self, pod: Json) -> bool:
        """Whether there is no more to do for the Pod as it now is."""
        namespace, name, policy = namespace_of(pod), name_of(pod), self._policy()
        facts = self._engine.facts(time.monotonic() + _LOOK_UP_SECONDS, strict=False)
        try:
            repair = facts.settle(lambda: plan_repair(pod, facts, policy, self._own_namespace))
        except MalformedError:
            return True
        if repair is None or not repair.patch:
            return repair is None
        unchanged = {"op": "replace", "path": "/metadata/resourceVersion", "value": pod["metadata"]["resourceVersion"]}
        try:
            path = self._api.path(POD, namespace, name)
            self._api.request("PATCH", path, body=[unchanged, *repair.patch], content_type=_JSON_PATCH)
        except ApiError as error:
            # Gone, or healed or bound meanwhile: the watch tells us.
            if error.status not in (404, 409):
                _log.warning("could not add a toleration to Pod %s/%s: %s", namespace, name, error)
            return False
        done = "; ".join(change.describe(made=True) for change in repair.changes)
        _log.info("healed Pod %s/%s: %s", namespace, name, done)
        self._metrics.mutation("healing")
        regarding = {"apiVersion": "v1", "kind": POD.name, "name": name, "uid": pod["metadata"]["uid"]}
        self._emit(Event(namespace, regarding, "healed", f"No node could take this Pod as it was created, so {done}."))
        return True


def _is_turned_down(pod: Json) -> bool:
    return condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def _packed(pod: Json) -> bytes:
    metadata = {key: value for key, value in pod["metadata"].items() if key != "managedFields"}
    return orjson.dumps({"apiVersion": "v1", "kind": POD.name, "metadata": metadata, "spec": pod["spec"]})
