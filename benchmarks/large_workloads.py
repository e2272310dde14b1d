"""The time to answer, as one workload grows."""

import json
import statistics
import time
from pathlib import Path

from benchmarks import data
from testbed import objects
from testbed.registry import Registry
from testbed.willrun import Willrun, admission_review
from webhook._model.objects import Json

RUNS = 9


def measure(folder: Path, registry: Registry) -> None:
    image, state = registry.push().name, folder / "state.json"
    state.write_text(json.dumps(data.as_list([*objects.standard_nodes(), *data.namespaces()])))

    def with_containers(count: int) -> Json:
        resources = {"requests": {"cpu": "1m", "memory": "1Mi"}}
        containers = [{"name": f"c{number}", "image": image, "resources": resources} for number in range(count)]
        return objects.workload("Deployment", "web", image, namespace=data.NAMESPACES[0], containers=containers)

    def with_variables(count: int) -> Json:
        keys = (f"key-{number}" for number in range(count))
        env = [{"name": key, "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}} for key in keys]
        return objects.workload("Deployment", "web", image, namespace=data.NAMESPACES[0], container={"env": env})

    with Willrun(cluster_state=state, policy={"registries": [registry.policy_entry]}) as willrun:

        def median_ms(hook: str, workload: Json) -> str:
            body, times = json.dumps(admission_review(workload)).encode(), []
            for _ in range(RUNS):
                started = time.perf_counter()
                willrun.post(hook, body)
                times.append(time.perf_counter() - started)
            return f"{statistics.median(times) * 1000:.1f} ms"

        print("| Workload | /mutate | /validate |\n|---|--:|--:|")
        for what, build, counts in (
            ("containers", with_containers, (50, 500, 5000)),
            ("variables from missing keys", with_variables, (500, 5000, 50000)),
        ):
            for count in counts:
                workload = build(count)
                print(f"| {count:,} {what} | {median_ms('/mutate', workload)} | {median_ms('/validate', workload)} |")
    print(flush=True)
