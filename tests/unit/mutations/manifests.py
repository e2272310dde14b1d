"""What deploy tools send, for tests with no cluster."""

from tests.cluster.rollouts import on_arm, with_env
from tests.unit.mutations.catalogue import NAME
from tests.unit.mutations.owned import stored

STAMP = "kubectl.kubernetes.io/restartedAt"


def release(number, kind="Deployment", stamp=None, **fields):
    stamped = stamp and {STAMP: stamp}
    return stored(on_arm(kind, NAME, container=with_env(number), template_annotations=stamped, **fields))


def managed(obj, *entries):
    return obj | {"metadata": obj["metadata"] | {"managedFields": list(entries)}}
