"""What the server is started with. It is read before the fork, so bad input stops the command, not each worker."""

import os
from dataclasses import dataclass
from pathlib import Path

from webhook._certs.serving import FileCertificate, ServingCertificate
from webhook._cluster.api import Api
from webhook._cluster.snapshot_source import Snapshot, read_snapshot
from webhook._policy.parse import read_policy
from webhook._policy.rules import without_sign_in
from webhook._policy.schema import Policy


@dataclass(frozen=True, slots=True)
class Sources:
    cluster: Api | Snapshot
    namespace: str
    policy: Policy | None  # None to follow the ConfigMap.
    requires_policy: bool  # Whether a missing ConfigMap means audit, and not the defaults.
    certificate: ServingCertificate | None  # None to manage one in the cluster.


def read_sources(
    kubeconfig: Path | None,
    context: str | None,
    cluster_state: Path | None,
    policy_file: Path | None,
    namespace: str,
    tls: tuple[Path, Path] | None,
) -> Sources:
    policy = read_policy(policy_file) if policy_file else None
    certificate = FileCertificate(*tls) if tls else None
    cluster: Api | Snapshot
    if cluster_state:
        cluster = read_snapshot(cluster_state)
        policy = policy or without_sign_in(cluster.policy(namespace))
    else:
        cluster = Api.connect(str(kubeconfig) if kubeconfig else None, context)
    return Sources(cluster, namespace, policy, os.environ.get("WILLRUN_REQUIRE_POLICY") == "true", certificate)
