"""The cluster that most tests and the demo run on."""

from testbed import objects
from testbed.cluster import Cluster
from webhook._model import kinds


def furnish(cluster: Cluster) -> None:
    """Add the standard nodes, and what installing the Secrets Store CSI driver would."""
    for node in objects.standard_nodes():
        cluster.create(node)
    cluster.install_crd_of(kinds.SECRET_PROVIDER_CLASS)
    cluster.create(
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSIDriver",
            "metadata": {"name": objects.SECRETS_STORE_DRIVER},
            "spec": {"attachRequired": False, "podInfoOnMount": True, "volumeLifecycleModes": ["Ephemeral"]},
        }
    )
