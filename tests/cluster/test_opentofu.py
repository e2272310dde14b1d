"""A tool that compares what is stored with what it sent, and replaces the workload when they differ."""

import json
import subprocess

from testbed.objects import image_of
from testbed.tools import program
from tests.cluster.rollouts import ARM, on_arm, pods, tolerations


def test_a_second_plan_is_empty_with_the_default_manager_and_with_a_custom_one(cluster, image, tmp_path):
    def resource(name, **settings):
        text = json.dumps(on_arm("Deployment", image.name, namespace=cluster.namespace))
        return {"manifest": json.loads(text.replace('"web"', f'"{name}"')), **settings}

    resources = {"default": resource("default"), "custom": resource("custom", field_manager={"name": "platform"})}
    configuration = {
        "terraform": {"required_providers": {"kubernetes": {"source": "registry.terraform.io/hashicorp/kubernetes"}}},
        "provider": {"kubernetes": {"config_path": str(cluster.kubeconfig)}},
        "resource": {"kubernetes_manifest": resources},
    }
    (tmp_path / "main.tf.json").write_text(json.dumps(configuration))

    def tofu(*args):
        command = [program("tofu"), *args, "-no-color", "-input=false"]
        done = subprocess.run(
            command, cwd=tmp_path, env={"HOME": tmp_path}, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr

    # With a plugin folder, it asks no registry.
    tofu("init", f"-plugin-dir={program('terraform-provider-kubernetes').parent.parent / 'plugins'}")
    tofu("apply", "-auto-approve")
    assert [(image_of(pod), tolerations(pod)) for pod in pods(cluster, 2)] == [(image.pinned, [ARM])] * 2

    tofu("plan", "-detailed-exitcode")
