"""Building the Dockerfile with no Docker engine and no registry to pull a base image from."""

import ssl
import subprocess
import tempfile
from pathlib import Path

from testbed import ROOT, SetupError
from testbed.tools import DIRECTORY

_NAME = "localhost/willrun"
_SUITE = "bookworm"
_BASE = f"localhost/stand-in:{_SUITE}"
_STORE = DIRECTORY / "buildah"
# A mount namespace of its own takes every mount with it, however the command ends.
_PRIVATE = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_BUILDAH = [*_PRIVATE, "buildah", f"--root={_STORE}/root", f"--runroot={_STORE}/run", "--storage-driver=overlay"]
_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def build() -> None:
    """Needs the network. The base image and unchanged layers are kept under .tools/."""
    if subprocess.run([*_BUILDAH, "inspect", "--type=image", _BASE], capture_output=True, check=False).returncode:
        _build_base()
    # pip trusts what this machine trusts, in case it is behind a proxy. The image keeps none of it.
    trusted = f"--volume={ssl.get_default_verify_paths().cafile or _CA_BUNDLE}:{_CA_BUNDLE}:ro"
    _bud(ROOT, _NAME, "--layers", trusted, f"--build-arg=BASE_IMAGE={_BASE}")


def push(reference: str) -> None:
    _run(*_BUILDAH, "push", "--quiet", "--tls-verify=false", _NAME, f"docker://{reference}")


def _build_base() -> None:
    """What python:3.11-slim offers, from Debian's packages."""
    with tempfile.TemporaryDirectory(dir=DIRECTORY) as scratch:
        context = Path(scratch)
        packages = "--include=python3-pip,ca-certificates"
        _run(*_PRIVATE, "debootstrap", "--variant=minbase", packages, _SUITE, str(context / "root"), quiet=True)
        (context / ".dockerignore").write_text(
            "root/dev/*\nroot/usr/share/doc\nroot/usr/share/locale\nroot/var/cache\n"
        )
        (context / "Dockerfile").write_text("FROM scratch\nCOPY root /\n")
        _bud(context, _BASE)


def _bud(context: Path, name: str, *flags: str) -> None:
    _run(*_BUILDAH, "bud", "--isolation=chroot", "--pull-never", f"--tag={name}", *flags, str(context))


def _run(*command: str, quiet: bool = False) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE if quiet else None, text=True, check=False)
    if done.returncode:
        raise SetupError(f"{' '.join(command)} exited with {done.returncode}\n{(done.stdout or '')[-2000:]}")
