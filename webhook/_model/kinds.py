"""The kinds of object that willrun reads or writes, and where the API server keeps them."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    name: str
    group: str
    plural: str
    namespaced: bool = True
    versions: tuple[str, ...] = ("v1",)  # In order of preference.

    @property
    def is_optional(self) -> bool:
        """Whether it is served only where an add-on is installed."""
        return self.group.endswith((".x-k8s.io", "karpenter.sh", "openshift.io", "openreports.io"))

    def api_version(self, version: str | None = None) -> str:
        return f"{self.group}/{version or self.versions[0]}".removeprefix("/")


POD = Kind("Pod", "", "pods")
DEPLOYMENT = Kind("Deployment", "apps", "deployments")
STATEFUL_SET = Kind("StatefulSet", "apps", "statefulsets")
DAEMON_SET = Kind("DaemonSet", "apps", "daemonsets")
REPLICA_SET = Kind("ReplicaSet", "apps", "replicasets")
JOB = Kind("Job", "batch", "jobs")
CRON_JOB = Kind("CronJob", "batch", "cronjobs")
CONTROLLER_REVISION = Kind("ControllerRevision", "apps", "controllerrevisions")
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "policy", "poddisruptionbudgets")

NODE = Kind("Node", "", "nodes", namespaced=False)
NAMESPACE = Kind("Namespace", "", "namespaces", namespaced=False)
SECRET = Kind("Secret", "", "secrets")
CONFIG_MAP = Kind("ConfigMap", "", "configmaps")
SERVICE_ACCOUNT = Kind("ServiceAccount", "", "serviceaccounts")
LIMIT_RANGE = Kind("LimitRange", "", "limitranges")
RESOURCE_QUOTA = Kind("ResourceQuota", "", "resourcequotas")
CLAIM = Kind("PersistentVolumeClaim", "", "persistentvolumeclaims")
VOLUME = Kind("PersistentVolume", "", "persistentvolumes", namespaced=False)
EVENT = Kind("Event", "", "events")
STORAGE_CLASS = Kind("StorageClass", "storage.k8s.io", "storageclasses", namespaced=False)
CSI_DRIVER = Kind("CSIDriver", "storage.k8s.io", "csidrivers", namespaced=False)
RUNTIME_CLASS = Kind("RuntimeClass", "node.k8s.io", "runtimeclasses", namespaced=False)
PRIORITY_CLASS = Kind("PriorityClass", "scheduling.k8s.io", "priorityclasses", namespaced=False)
MUTATING_WEBHOOKS = Kind(
    "MutatingWebhookConfiguration",
    "admissionregistration.k8s.io",
    "mutatingwebhookconfigurations",
    namespaced=False,
)
VALIDATING_WEBHOOKS = Kind(
    "ValidatingWebhookConfiguration",
    "admissionregistration.k8s.io",
    "validatingwebhookconfigurations",
    namespaced=False,
)
ACCESS_REVIEW = Kind("SubjectAccessReview", "authorization.k8s.io", "subjectaccessreviews", namespaced=False)

SECRET_PROVIDER_CLASS = Kind(
    "SecretProviderClass", "secrets-store.csi.x-k8s.io", "secretproviderclasses", versions=("v1", "v1alpha1")
)
NODE_POOL = Kind("NodePool", "karpenter.sh", "nodepools", namespaced=False, versions=("v1", "v1beta1"))
MACHINE_DEPLOYMENT = Kind(
    "MachineDeployment", "cluster.x-k8s.io", "machinedeployments", versions=("v1beta2", "v1beta1")
)
MACHINE_SET = Kind("MachineSet", "cluster.x-k8s.io", "machinesets", versions=("v1beta2", "v1beta1"))
IMAGE_STREAM = Kind("ImageStream", "image.openshift.io", "imagestreams")

WORKLOADS = (POD, DEPLOYMENT, STATEFUL_SET, DAEMON_SET, REPLICA_SET, JOB, CRON_JOB)

_BY_GROUP_AND_NAME = {(kind.group, kind.name): kind for kind in globals().values() if isinstance(kind, Kind)}


def kind_of(api_version: object, name: object) -> Kind | None:
    """The group counts, since operators reuse built-in names: Volcano has a Job, Kruise a StatefulSet."""
    if not isinstance(api_version, str) or not isinstance(name, str):
        return None
    return _BY_GROUP_AND_NAME.get((api_version.rpartition("/")[0], name))
