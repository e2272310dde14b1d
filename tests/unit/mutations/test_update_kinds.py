"""Telling the same manifest, an undo, a restart and a change apart."""

import copy
import time

import pytest

from testbed.objects import pod_spec, standard_nodes, template, workload
from tests.unit.conftest import ALL_LISTED
from tests.unit.mutations.catalogue import HOST, NAME
from tests.unit.mutations.manifests import managed, release
from tests.unit.mutations.owned import revision_of
from webhook._cluster.snapshot_source import Snapshot
from webhook._engine.engine import Engine
from webhook._model.kinds import kind_of
from webhook._model.request import Operation, Request
from webhook._model.workload import Workload
from webhook._mutations.updates import Update, classify, is_same_manifest, revision_number
from webhook._policy.schema import Policy


def read(obj):
    return Workload(kind_of(obj["apiVersion"], obj["kind"]), obj)


def entry(manager, time="monday", fields=("f:spec",)):
    return {"manager": manager, "time": time, "fieldsV1": {field: {} for field in fields}}


@pytest.fixture
def kind_of_update(images):
    """With `retained=None`, the revisions cannot be listed."""

    def run(new, old, retained=(), manager=""):
        listed = [] if retained is None else [ALL_LISTED, *(revision_of(one, 1) for one in retained)]
        facts = Engine(Snapshot([*listed, *standard_nodes()]), images, Policy, "").facts(time.monotonic() + 30)
        request = Request(Operation.UPDATE, new, old_object=old, field_manager=manager)
        return classify(request, read(new), read(old), facts)

    return run


@pytest.fixture
def mutated(judge, images):
    images.push(NAME)
    return judge(release(1), images=images).stored


def test_a_retained_template_is_an_undo_only_with_no_field_manager(kind_of_update):
    new, old = managed(release(1), entry("script")), release(2)

    assert kind_of_update(new, old, [release(1)]) is Update.AS_SENT
    assert kind_of_update(new, old, [release(1)], manager="helm") is Update.CHANGE


def test_a_revision_is_compared_by_its_labels_but_for_the_controllers_hash(kind_of_update):
    hashed, relabelled = release(1), release(1)
    template(hashed)["metadata"]["labels"]["pod-template-hash"] = "abc"
    template(relabelled)["metadata"]["labels"]["tier"] = "back"

    assert kind_of_update(release(1), release(2), [hashed]) is Update.AS_SENT
    assert kind_of_update(release(1), release(2), [relabelled]) is Update.CHANGE


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([], [entry("kubectl")], Update.AS_SENT),
        ([], [entry("script")], Update.SAME),
        ([entry("script")], [entry("script"), entry("kubectl")], Update.AS_SENT),
        ([entry("script")], [entry("script", fields=()), entry("kubectl")], Update.AS_SENT),
        ([entry("script")], [entry("script", time="tuesday")], Update.SAME),
        ([entry("script", fields=())], [entry("script")], Update.SAME),
    ],
    ids=["kubectl", "a script", "an idle script", "one that lost fields", "one that wrote", "in the same second"],
)
def test_only_kubectl_undoes_to_a_revision_that_lacks_just_our_changes(
    kind_of_update, mutated, before, after, expected
):
    assert kind_of_update(managed(release(1), *after), managed(mutated, *before), [release(1)]) is expected


@pytest.mark.parametrize(
    ("writers", "expected"), [(["kubectl"], Update.AS_SENT), (["script"], Update.CHANGE), ([], Update.CHANGE)]
)
def test_with_revisions_out_of_sight_only_kubectl_is_taken_to_undo(kind_of_update, writers, expected):
    assert kind_of_update(managed(release(1), *map(entry, writers)), release(2), retained=None) is expected


@pytest.mark.parametrize(
    ("old_stamp", "new_stamp", "retained", "manager", "expected"),
    [
        (None, "now", [], "helm", Update.RESTART),
        (None, "now", None, "helm", Update.RESTART),
        (None, "now", [release(0, stamp="now")], "helm", Update.CHANGE),
        (None, "now", [release(0, stamp="now")], "kubectl-rollout", Update.RESTART),
        ("now", "now", [], "helm", Update.CHANGE),
        ("now", None, [], "helm", Update.CHANGE),
    ],
)
def test_a_restart_is_kubectls_or_has_a_stamp_never_seen(
    kind_of_update, old_stamp, new_stamp, retained, manager, expected
):
    assert kind_of_update(release(2, stamp=new_stamp), release(1, stamp=old_stamp), retained, manager) is expected


@pytest.mark.parametrize("lost", [{"tolerations": []}, {"containers": pod_spec(release(1))["containers"]}])
def test_putting_back_what_an_outage_lost_is_a_change(kind_of_update, mutated, lost):
    stripped = copy.deepcopy(mutated)
    pod_spec(stripped).update(lost)

    assert kind_of_update(mutated, stripped, manager="kubectl-edit") is Update.CHANGE
    assert kind_of_update(stripped, mutated, manager="kubectl-edit") is Update.SAME


@pytest.mark.parametrize(
    ("rewritten", "sent", "expected"),
    [
        ("mirror/app:1", "app:1", Update.SAME),
        ("mirror/app:1", "elsewhere/app:1", Update.CHANGE),
        ("mirror/app:2", "app:1", Update.CHANGE),
    ],
)
def test_a_later_webhooks_mirror_is_no_change_of_the_manifest(kind_of_update, mutated, rewritten, sent, expected):
    [container], new = pod_spec(mutated)["containers"], release(1)
    container["image"] = container["image"].replace(NAME, f"{HOST}/{rewritten}")
    pod_spec(new)["containers"][0]["image"] = f"{HOST}/{sent}"

    assert kind_of_update(new, mutated, manager="helm") is expected


def test_a_pod_is_the_same_while_its_images_are():
    pod = read(workload("Pod", "web", NAME))

    assert is_same_manifest(read(workload("Pod", "web", NAME, activeDeadlineSeconds=5)), pod)
    assert not is_same_manifest(read(workload("Pod", "web", f"{HOST}/app:2")), pod)


@pytest.mark.parametrize(("text", "number"), [("12", 12), ("twelve", 0), ("9" * 5000, 0)], ids=["12", "word", "huge"])
def test_a_revision_that_is_no_number_counts_as_the_oldest(text, number):
    assert revision_number(read(revision_of(release(1), text))) == number
