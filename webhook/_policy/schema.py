"""The policy's keys and defaults. The JSON Schema for editors is generated from these classes."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from webhook._model.findings import CheckId
from webhook._policy.values import (
    Certificates,
    CheckAction,
    Day,
    Flag,
    Host,
    Mirror,
    PlatformName,
    Quantity,
    Text,
    Version,
)


class _Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _default_empty_keys(cls, section: object) -> object:
        """A key with nothing after it, as when its entries are commented out, is a key left out."""
        if not isinstance(section, dict):
            return section
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in section.items() if value is not None or key not in known}


class PoolTaint(_Section):
    key: str
    value: Text = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class NodePool(_Section):
    """A pool of nodes that may be at zero."""

    name: str
    labels: dict[str, Text] = {}
    taints: tuple[PoolTaint, ...] = ()
    allocatable: dict[str, Quantity] = {}
    """What one node offers. Left out, a node of this pool is taken to hold any Pod."""


class Tolerations(_Section):
    allow: tuple[str, ...] = (
        "kubernetes.io/arch",
        "kubernetes.io/os",
        "node.kubernetes.io/os",
        "os",
        "nvidia.com/gpu",
        "amd.com/gpu",
    )
    """Taint keys that willrun may add a toleration for; * is a wildcard. Replaces the default list."""


class Digests(_Section):
    pin: Flag = True
    """Pin tags to digests. The annotation willrun.dev/pin overrides this."""


class Platforms(_Section):
    emulated: tuple[PlatformName, ...] = ()
    """Platforms that nodes of the same OS run under emulation, such as linux/amd64."""


class CredentialProvider(_Section):
    """A kubelet credential-provider plugin."""

    command: str
    """The program's path."""
    args: tuple[Text, ...] = ()
    env: dict[str, Text] = {}


class Registry(_Section):
    host: Host
    """As images spell it, port included. * matches one label of a name, as in *.azurecr.io."""
    plain_http: Flag = Field(default=False, alias="plainHTTP")
    mirrors: tuple[Mirror, ...] = ()
    """Tried in order before the host itself, each as host[:port][/prefix]."""
    ca: Certificates | None = None
    """PEM certificates to trust for this host, besides the system's."""
    identity: Literal["aws", "azure", "gcp"] | None = None
    """Sign in with the cloud identity of willrun's own Pod."""
    credential_provider: CredentialProvider | None = None
    skip: Flag = False
    """Never contact this host: its images are neither checked nor pinned."""
    pin: Flag = True
    """false checks this host's images and never pins them, for a mirror that serves only tags."""
    pull_through: Flag = False
    """The host is a cache that fills itself from another registry, so its 404 proves nothing."""


class Exemption(_Section):
    """Applies where every key that it sets matches. In names, * is a wildcard."""

    namespaces: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    labels: dict[str, Text] = {}
    users: tuple[str, ...] = ()
    checks: tuple[CheckId, ...] = ()
    """The checks to leave out. With none listed, every check and every new mutation is left out."""
    until: Day | None = None
    """The last day (UTC) on which it applies."""

    @model_validator(mode="before")
    @classmethod
    def _match_something(cls, exemption: object) -> object:
        """Emptying a list of namespaces must not widen its exemption to the whole cluster."""
        if not isinstance(exemption, dict):
            return exemption
        scope = [value for key, value in exemption.items() if key not in ("checks", "until")]
        if not any(scope or [exemption.get("checks")]):
            raise ValueError("sets nothing to match; give it namespaces, names, labels or users")
        return exemption


class Policy(_Section):
    """willrun's policy. Every key is optional."""

    version: Version = 1
    mode: Literal["enforce", "warn", "audit"] = "enforce"
    """warn says what enforce would deny or change; audit only logs and counts it."""
    checks: dict[CheckId, CheckAction] = {}
    """auto denies what is proven and warns of the rest; deny denies unproven findings too."""
    capacity: Literal["auto", "fixed", "elastic"] = "auto"
    """fixed declares that the nodes and the known pools are all there is."""
    node_pools: tuple[NodePool, ...] = ()
    target: Literal["auto", "template", "pod"] = "auto"
    """Whether the workload's template is changed, or its Pods as they are created."""
    tolerations: Tolerations = Tolerations()
    digests: Digests = Digests()
    platforms: Platforms = Platforms()
    registries: tuple[Registry, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
