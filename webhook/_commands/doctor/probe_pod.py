"""The Pod that the doctor sends. It is never stored."""

from webhook._model.objects import Json
from webhook._model.request import PROBE_ANNOTATION

# Passes the restricted Pod Security Standard and a quota, which are admission steps too.
PROBE_POD: Json = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"generateName": "willrun-probe-", "annotations": {PROBE_ANNOTATION: "true"}},
    "spec": {
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "probe",
                "image": "localhost/willrun-probe:0",
                "imagePullPolicy": "Never",
                "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
                "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            }
        ],
    },
}
