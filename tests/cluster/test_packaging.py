"""Installed as users install it, in a fresh environment outside the checkout."""

import json
import shutil
import subprocess
import sys
import venv

import pytest
import urllib3

from testbed import ROOT, objects
from testbed.processes import LOOPBACK, Process, answers, free_port
from testbed.tools import program
from testbed.willrun import admission_review

TRAINER = objects.workload("Deployment", "trainer", f"{LOOPBACK}:1/app:1", nodeSelector={"pool": "gpu"})


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "webhook", folder / "webhook")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgSign=0"]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Source"]):
        subprocess.run([*git, *step], check=True)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Shared, so that the dependencies are downloaded once."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder)
    return folder


@pytest.fixture(params=["wheel", "git"])
def scripts(request, source, environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    requirement = f"git+{source.as_uri()}"
    if request.param == "wheel":
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=source, check=True
        )
        (requirement,) = tmp_path.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--no-compile", requirement], check=True)
    yield environment / "bin"
    subprocess.run([*pip, "uninstall", "--yes", "willrun"], check=True)


def test_check_and_serve_work_once_installed(scripts, tmp_path):
    (tmp_path / "nodes.yaml").write_text(objects.to_yaml(objects.standard_nodes()))
    (tmp_path / "app.yaml").write_text(objects.to_yaml(TRAINER))
    for command in ([scripts / "willrun"], [program("kubectl"), "willrun"]):
        arguments = ["check", "app.yaml", "--cluster-state=nodes.yaml", "--offline", "-o", "json"]
        done = subprocess.run([*command, *arguments], env={"PATH": str(scripts)}, stdout=subprocess.PIPE, check=False)
        assert ([one["check"] for one in json.loads(done.stdout)["findings"]], done.returncode) == (
            ["untolerated-taint"],
            1,
        )

    subprocess.run([scripts / "willrun", "certs", "generate"], check=True)
    port, certs = free_port(), tmp_path / "certs"
    flags = [f"--cluster-state={tmp_path}/nodes.yaml", f"--tls-cert={certs}/tls.crt", f"--tls-key={certs}/tls.key"]
    serve = [scripts / "willrun", "serve", f"--host={LOOPBACK}", f"--port={port}", "--workers=1", *flags]
    server, url = Process(serve, tmp_path / "serve.log"), f"https://{LOOPBACK}:{port}"
    server.start()
    try:
        server.wait_until(lambda: answers(f"{url}/readyz", certs / "ca.crt"))
        http = urllib3.PoolManager(ca_certs=str(certs / "ca.crt"))
        response = http.request("POST", f"{url}/validate", json=admission_review(TRAINER)).json()["response"]
    finally:
        server.stop()
    assert "untolerated-taint" in response["status"]["message"]
