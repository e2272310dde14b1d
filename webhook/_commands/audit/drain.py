"""`willrun audit --drain`: which budgets would block, and which workloads have nowhere else to go."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from webhook._checks.placement.unschedulable import PLACEMENT
from webhook._cluster.api import METADATA_ONLY, Api
from webhook._cluster.overlay import Overlay
from webhook._commands.audit.running import active, likeness
from webhook._commands.audit.stored_workloads import judge_stored
from webhook._commands.batch import Progress, deadline, side_by_side
from webhook._commands.sources import Sources
from webhook._engine.engine import Engine
from webhook._facts.node_index import NodeIndex
from webhook._facts.owners import read_owners
from webhook._model.edits import Edit
from webhook._model.findings import CheckId, Finding, Verdict
from webhook._model.image_facts import ImageSource
from webhook._model.kinds import DAEMON_SET, DISRUPTION_BUDGET, NODE, POD, kind_of
from webhook._model.objects import Json, controller_of, dig, is_ready, labels_of, name_of, namespace_of, selects
from webhook._model.wording import count, listing
from webhook._model.workload import Workload, template_path
from webhook._report.report import CommandError, Entry, Report, Subject


def judge_drain(
    api: Api, sources: Sources, images: ImageSource, selector: str, namespace: str, progress: Progress
) -> Report:
    pages = api.pages(NODE, query={"labelSelector": selector}, accept=METADATA_ONLY)
    nodes = {name_of(node) for page in pages for node in page["items"]}
    if not nodes:
        raise CommandError(f"no node matches {selector}; give a label selector, such as kubernetes.io/hostname=NAME")
    pods = [
        pod
        for pod in active(api, POD, namespace, progress)
        if pod["spec"].get("nodeName") in nodes and dig(controller_of(pod), "kind") != DAEMON_SET.name
    ]
    cluster = Overlay(sources.cluster, delete=((NODE, "", name) for name in nodes))
    # An exemption spares a workload from denials, but not from a drain.
    policy = sources.policy.model_copy(update={"exemptions": ()})
    engine = Engine(cluster, images, lambda: policy, sources.own_namespace)
    owned = [pod for pod in pods if controller_of(pod)]
    budgets = list(api.items(DISRUPTION_BUDGET, namespace))

    report = Report([*_judge_budgets(budgets, pods), *_judge_replacements(engine, owned, progress)])
    report.notes.append(f"Draining {count(len(nodes), 'node')} evicts {count(len(pods), 'Pod')}.")
    if isinstance(left := cluster.nodes(), NodeIndex) and not left.all:
        report.notes.append("That is every node, so where the Pods would go was not judged.")
    if bare := [f"{namespace_of(pod)}/{name_of(pod)}" for pod in pods if not controller_of(pod)]:
        report.notes.append(f"Nothing would replace {listing(bare, 10)}; kubectl drain stops there without --force.")
    return report


def _judge_budgets(budgets: Sequence[Json], pods: Sequence[Json]) -> Iterator[Entry]:
    """By the rules of the Eviction API, and each budget's status now."""
    by_namespace: defaultdict[str, list[Json]] = defaultdict(list)
    for budget in budgets:
        by_namespace[namespace_of(budget)].append(budget)
    covered: defaultdict[Subject, list[tuple[Json, list[Json]]]] = defaultdict(list)
    for pod in pods:
        if dig(pod, "status", "phase") != "Pending":
            matching = [
                b for b in by_namespace[namespace_of(pod)] if selects(dig(b, "spec", "selector"), labels_of(pod))
            ]
            for budget in matching:
                covered[Subject.of(budget)].append((pod, matching))
    for budget in budgets:
        if entries := covered.get(subject := Subject.of(budget)):
            yield Entry(subject, tuple(Verdict(finding, "deny") for finding in _blocks(budget, entries)))


def _blocks(budget: Json, entries: list[tuple[Json, list[Json]]]) -> Iterator[Finding]:
    check, status = CheckId.BLOCKING_DISRUPTION_BUDGET, budget.get("status") or {}
    if shared := [(pod, matching) for pod, matching in entries if len(matching) > 1]:
        others = sorted({name_of(other) for _, matching in shared for other in matching} - {name_of(budget)})
        pods = _pods(pod for pod, _ in shared)
        fact = f"It shares {pods} with {listing(others)}, and a Pod under more than one budget cannot be evicted."
        fix = "Delete all but one, or narrow their selectors."
        yield Finding(check, ("spec", "selector"), fact, fix, subject="overlap")
    healthy, wanted = status.get("currentHealthy") or 0, status.get("desiredHealthy") or 0
    frees_unready = dig(budget, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow" or healthy >= wanted > 0
    held = [pod for pod, _ in entries if is_ready(pod) or not frees_unready]
    if held and not status.get("disruptionsAllowed"):
        expected = status.get("expectedPods") or 0
        fact = f"It would hold {_pods(held)}: {healthy} of {expected} are healthy, and it needs {wanted}."
        fix = "Give the budget maxUnavailable: 1 instead, or run more replicas."
        if wanted < expected:
            fix = "Repair the unready Pods first."
            if not any(map(is_ready, held)):
                fix = "Repair the unready Pods, or set spec.unhealthyPodEvictionPolicy: AlwaysAllow."
        field = "minAvailable" if dig(budget, "spec", "maxUnavailable") is None else "maxUnavailable"
        yield Finding(check, ("spec", field), fact, fix, subject=name_of(budget))


def _pods(pods: Iterable[Json]) -> str:
    names = [name_of(pod) for pod in pods]
    return f"{'Pod' if len(names) == 1 else 'Pods'} {listing(names)}"


def _judge_replacements(engine: Engine, pods: Sequence[Json], progress: Progress) -> list[Entry]:
    """Pods and not templates, since each Pod of a StatefulSet is tied to its own volume. Reported on their owner."""
    unlike = list({(dig(controller_of(pod), "uid"), *likeness(pod)): pod for pod in pods}.values())

    def top_of(pod: Json) -> Json:
        facts = engine.facts(deadline())
        return facts.settle(lambda: read_owners(Workload(POD, pod), facts)).top

    tops = list(side_by_side(top_of, unlike))
    replacements = [_replacement(pod, top) for pod, top in zip(unlike, tops, strict=True)]
    by_owner: dict[Subject, Entry] = {}
    for top, judged in zip(tops, judge_stored(engine, replacements, progress), strict=True):
        subject = Subject.of(top)
        earlier = by_owner.get(subject, Entry(subject))
        verdicts = (*earlier.verdicts, *(_on_owner(verdict, top) for verdict in judged.verdicts))
        unchecked = (*earlier.unchecked, *judged.unchecked)
        by_owner[subject] = Entry(subject, tuple(dict.fromkeys(verdicts)), tuple(dict.fromkeys(unchecked)))
    return list(by_owner.values())


def _replacement(pod: Json, top: Json) -> Json:
    """Bound to no node, unless its template names one."""
    path = _template_path(top)
    return pod | {"spec": pod["spec"] | {"nodeName": dig(top, *path, "spec", "nodeName") if path else None}}


def _on_owner(verdict: Verdict, top: Json) -> Verdict:
    finding, prefix = verdict.finding, _template_path(top)
    message = finding.message
    fix = tuple(replace(step, path=(*prefix, *step.path)) if isinstance(step, Edit) else step for step in finding.steps)
    if finding.subject == PLACEMENT:
        message = f"It has nowhere to go without the drained nodes. {message}"
        fix = ("Add a node that can take it before the drain, or:", *fix)
    return replace(verdict, finding=replace(finding, path=(*prefix, *finding.path), message=message, fix=fix))


def _template_path(top: Json) -> tuple[str, ...]:
    return template_path(kind_of(top["apiVersion"], top["kind"]) or POD)
