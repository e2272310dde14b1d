"""`willrun unpin`, with the webhook in force."""

from testbed.objects import image_of, template, workload
from tests.cluster.rollouts import ARM, PIN, RECORD, on_arm, revision_count, settled, tolerations
from tests.unit.cli.invoke import run

AGAIN = "While the policy has digests.pin on, the next change of a template pins it again."


def unpin(cluster, *args):
    return run("unpin", *args, "--kubeconfig", cluster.kubeconfig)


def test_the_pins_go_and_the_same_manifest_does_not_bring_them_back(cluster, registry, image):
    manifest = on_arm("Deployment", image.name)
    others = [
        workload("StatefulSet", "db", image.name, spec={"updateStrategy": {"type": "OnDelete"}}),
        workload("DaemonSet", "asks", image.name, annotations={PIN: "true"}),
        workload("Deployment", "own", image.pinned),
    ]
    cluster.apply([manifest, *others], "--server-side")
    lines = [
        f"Deployment {cluster.namespace}/web: unpinned {image.name}, which starts a rollout.",
        f"StatefulSet {cluster.namespace}/db: unpinned {image.name}, which starts no rollout, "
        "since its update strategy is OnDelete.",
        f'DaemonSet {cluster.namespace}/asks: left alone, since it asks for pins with {PIN}: "true".',
    ]

    rehearsed = unpin(cluster, "-n", cluster.namespace, "--dry-run")
    assert rehearsed.stdout.splitlines()[:3] == [line.replace("unpinned", "would unpin") for line in lines]
    assert image_of(settled(cluster, "Deployment")) == image.pinned

    result = unpin(cluster, "-n", cluster.namespace)
    assert result.stdout.splitlines() == [*lines, "", "Unpinned 2 workloads, starting 1 rollout.", AGAIN]
    assert result.exit_code == 0
    stored = settled(cluster, "Deployment")
    assert (image_of(stored), tolerations(stored)) == (image.name, [ARM])
    assert "pins" not in template(stored)["metadata"]["annotations"][RECORD]
    assert [image_of(cluster.get(one["kind"], one["metadata"]["name"])) for one in others] == [
        image.name,
        image.pinned,
        image.pinned,
    ]

    cluster.delete("Deployment", "own")
    cluster.apply(manifest, "--server-side")
    assert template(settled(cluster, "Deployment")) == template(stored)
    assert unpin(cluster, "deploy/web").stdout == f"Deployment {cluster.namespace}/web: has no pin of willrun's.\n"
    cluster.wait_for(lambda: revision_count(cluster, "Deployment") == 2)

    newer = registry.push(f"{image.repository}:2")
    cluster.apply(on_arm("Deployment", newer.name), "--server-side")  # With no conflict over the image.
    assert image_of(settled(cluster, "Deployment")) == newer.pinned
    assert unpin(cluster, "deployment", "web").stdout.startswith(f"Deployment {cluster.namespace}/web: unpinned")


def test_what_cannot_be_unpinned_is_an_error_that_says_why(cluster):
    for args, complaint in (
        (["deploy/typo"], f"there is no Deployment typo in namespace {cluster.namespace}"),
        (["job/once"], "a Job keeps its pins until it ends"),
        (["-n", ""], "--namespace is empty"),
    ):
        result = unpin(cluster, *args)
        assert (result.exit_code, complaint in result.stderr) == (2, True)
