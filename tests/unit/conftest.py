import time
from types import SimpleNamespace

import jsonpatch
import pytest

from testbed.objects import standard_nodes
from webhook._cluster.snapshot_source import HEADER, Snapshot
from webhook._engine import messages
from webhook._engine.engine import Engine
from webhook._facts.queries import answered
from webhook._model import kinds
from webhook._model.knowledge import Cause, Unknown
from webhook._model.request import Operation, Request
from webhook._policy.schema import Policy

ALL_LISTED = {
    "apiVersion": HEADER.api_version(),
    "kind": HEADER.name,
    "listed": [{"apiVersion": kind.api_version(), "kind": kind.name} for kind in kinds.KINDS],
}


class NoRegistry:
    def recall(self, query):
        return (Unknown(Cause.SKIPPED, "no registry is asked"),)

    def ask(self, query, deadline):
        return answered(self.recall(query)[0])


@pytest.fixture(scope="session")
def judge():
    """Both hooks in turn, as the API server calls them, in a cluster that has exactly `objects`.

    With no Node among them and no `nodes`, it has the standard nodes. Other keywords are the Request's.
    """

    def run(obj, *objects, old=None, nodes=None, policy=None, images=None, cluster=None, operation=None, **request):
        if nodes is None:
            nodes = [] if any(other["kind"] == "Node" for other in objects) else standard_nodes()
        settings = Policy.model_validate(policy or {})
        cluster = cluster or Snapshot([ALL_LISTED, *nodes, *objects])
        engine = Engine(cluster, images or NoRegistry(), lambda: settings, "willrun-system")
        operation = operation or (Operation.UPDATE if old else Operation.CREATE)
        deadline = time.monotonic() + 30

        mutation = None
        if operation is not Operation.AUDIT:
            mutation = engine.mutate(Request(operation, obj, old_object=old, **request), deadline)
            obj = jsonpatch.apply_patch(obj, mutation.patch)
        judgement = engine.validate(Request(operation, obj, old_object=old, **request), deadline)
        return SimpleNamespace(
            stored=obj,
            mutation=mutation,
            judgement=judgement,
            actions={verdict.finding.check: verdict.action for verdict in judgement.verdicts},
            findings=[verdict.finding for verdict in judgement.verdicts],
            denial=messages.denial(judgement) if judgement.is_denied else None,
            warnings=messages.judgement_warnings(judgement),
        )

    return run
