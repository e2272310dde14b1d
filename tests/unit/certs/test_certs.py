import base64
import ssl
import stat
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from webhook._certs.issuing import issue
from webhook._certs.pem_files import write_files
from webhook._certs.rotation import PROMOTE_AFTER, RETIRE_AFTER, State, is_from_newer_version
from webhook._certs.serving import CertificateError, FileCertificate
from webhook._cli.main import main

NOW = datetime.now(UTC)
HOST = "willrun.willrun-system.svc"


def handshake(server_context, ca, host=HOST):
    """As a strict client that trusts only `ca`. Raises unless it accepts the server."""
    client_context = ssl.create_default_context(cadata=ca.decode())
    client_context.verify_flags |= ssl.VERIFY_X509_STRICT
    to_client, to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context.wrap_bio(to_client, to_server, server_hostname=host)
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    for side in (client, server):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()


def generate(folder, *flags):
    return CliRunner().invoke(main, ["certs", "generate", "--dir", str(folder), *flags])


def from_folder(folder):
    return FileCertificate(folder / "tls.crt", folder / "tls.key")


class TestGenerate:
    @pytest.mark.parametrize("host", ["localhost", "127.0.0.1", HOST])
    def test_the_default_names_are_accepted(self, tmp_path, host):
        generate(tmp_path)
        handshake(from_folder(tmp_path).context(), (tmp_path / "ca.crt").read_bytes(), host)

    def test_given_hosts_replace_the_defaults(self, tmp_path):
        generate(tmp_path, "--host", "hook.internal", "--host", "::1")
        context, ca = from_folder(tmp_path).context(), (tmp_path / "ca.crt").read_bytes()

        handshake(context, ca, "hook.internal")
        handshake(context, ca, "::1")
        with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
            handshake(context, ca, "localhost")

    def test_the_key_is_private_even_where_an_open_file_was(self, tmp_path):
        (tmp_path / "tls.key").touch(0o666)
        generate(tmp_path)

        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
        assert modes == {"ca.crt": 0o644, "tls.crt": 0o644, "tls.key": 0o600}

    @pytest.mark.parametrize("host", ["", "a b", "https://hook", "hook:8443", "bücher.example", "a" * 64, "hook\n"])
    def test_a_bad_host_is_named_and_nothing_is_written(self, tmp_path, host):
        result = generate(tmp_path, "--host", host)

        assert result.exit_code == 2
        assert f"{host!r} is neither a host name nor an IP address" in result.stderr
        assert list(tmp_path.iterdir()) == []

    def test_a_folder_that_cannot_be_made_is_named(self, tmp_path):
        (tmp_path / "file").touch()
        result = generate(tmp_path / "file/certs")

        assert result.exit_code == 2
        assert f"cannot write to {tmp_path}/file/certs: Not a directory" in result.stderr


class TestFiles:
    @pytest.fixture
    def first(self, tmp_path):
        issued = issue([HOST], NOW - timedelta(days=100))
        write_files(issued, tmp_path)
        return issued

    def test_the_context_is_reused_while_the_files_stay(self, tmp_path, first):
        certificate = from_folder(tmp_path)
        assert certificate.context() is certificate.context()

    def test_the_last_good_pair_serves_through_a_half_written_swap(self, tmp_path, first):
        certificate, second = from_folder(tmp_path), issue([HOST], NOW)

        (tmp_path / "tls.crt").write_bytes(second.certificate[:200])
        handshake(certificate.context(), first.ca)
        (tmp_path / "tls.crt").write_bytes(second.certificate)
        handshake(certificate.context(), first.ca)
        (tmp_path / "tls.key").unlink()
        handshake(certificate.context(), first.ca)
        assert certificate.expires_at() == pytest.approx((NOW + timedelta(days=265)).timestamp(), abs=1)

        (tmp_path / "tls.key").write_bytes(second.key)
        handshake(certificate.context(), second.ca)
        assert certificate.expires_at() == pytest.approx((NOW + timedelta(days=365)).timestamp(), abs=1)

    def test_a_mounted_secret_is_followed_when_the_kubelet_swaps_its_link(self, tmp_path):
        old, new = issue([HOST], NOW), issue([HOST], NOW)
        write_files(old, tmp_path / "..old")
        write_files(new, tmp_path / "..new")
        (tmp_path / "..data").symlink_to("..old")
        for name in ("tls.crt", "tls.key"):
            (tmp_path / name).symlink_to(f"..data/{name}")
        certificate = from_folder(tmp_path)

        (tmp_path / "..next").symlink_to("..new")
        (tmp_path / "..next").replace(tmp_path / "..data")

        handshake(certificate.context(), new.ca)

    @pytest.mark.parametrize(
        ("name", "content", "complaint"),
        [
            ("tls.crt", None, "cannot read .*tls.crt: No such file"),
            ("tls.key", None, "cannot read .*tls.key: No such file"),
            ("tls.crt", b"", "tls.crt is not a certificate in PEM"),
            ("tls.key", b"hello", "cannot use .*tls.key with .*tls.crt"),
            ("tls.key", issue([HOST], NOW).key, "tls.key is not the key of .*tls.crt"),
        ],
        ids=["no certificate", "no key", "empty certificate", "not a key", "another key"],
    )
    def test_a_bad_file_is_named_at_the_start(self, tmp_path, first, name, content, complaint):
        (tmp_path / name).unlink()
        if content is not None:
            (tmp_path / name).write_bytes(content)

        with pytest.raises(CertificateError, match=complaint):
            from_folder(tmp_path)

    def test_an_encrypted_key_is_refused_without_a_prompt(self, tmp_path, first):
        encrypted = serialization.load_pem_private_key(first.key, None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x")
        )
        (tmp_path / "tls.key").write_bytes(encrypted)

        with pytest.raises(CertificateError, match=r"tls\.key is encrypted"):
            from_folder(tmp_path)


def stored(state):
    return {name: value for name, value in state.encode().items() if value}


def encoded(content):
    return base64.b64encode(content).decode()


class TestRotation:
    def test_nothing_is_due_until_two_thirds_of_the_lifetime_have_passed(self):
        state = State.fresh([HOST], NOW)

        assert state.advance([HOST], NOW + timedelta(days=243), RETIRE_AFTER) == state
        assert state.advance([HOST], NOW + timedelta(days=244), 0).staged

    def test_each_step_waits_its_turn_and_keeps_what_replicas_serve_trusted(self, tmp_path):
        def assert_trusted(pair, bundle):
            (tmp_path / "tls.crt").write_bytes(pair.certificate)
            (tmp_path / "tls.key").write_bytes(pair.key)
            handshake(from_folder(tmp_path).context(), bundle)

        old = State.fresh([HOST], NOW)
        staged = old.stage([HOST], NOW)
        assert staged.serving == old.serving
        assert staged.advance([HOST], NOW, PROMOTE_AFTER - 1) == staged

        promoted = staged.advance([HOST], NOW, PROMOTE_AFTER)
        assert (promoted.serving, promoted.staged, promoted.bundle) == (staged.staged, None, staged.bundle)
        assert_trusted(old.serving, promoted.bundle)
        assert_trusted(promoted.serving, promoted.bundle)
        assert promoted.advance([HOST], NOW, RETIRE_AFTER - 1) == promoted

        retired = promoted.advance([HOST], NOW, RETIRE_AFTER)
        assert_trusted(promoted.serving, retired.bundle)
        with pytest.raises(ssl.SSLCertVerificationError):
            assert_trusted(old.serving, retired.bundle)

    def test_asking_twice_stages_one_renewal(self):
        state = State.fresh([HOST], NOW).stage([HOST], NOW).stage([HOST], NOW)
        assert len(x509.load_pem_x509_certificates(state.bundle)) == 2

    def test_the_stored_format(self):
        state = State.fresh([HOST], NOW).stage([HOST], NOW)
        data = stored(state)

        assert set(data) == {"version", "ca.crt", "tls.crt", "tls.key", "next.crt", "next.key"}
        assert data["version"] == encoded(b"1")
        assert State.decode(data, HOST, NOW) == state
        assert not is_from_newer_version(data)
        assert is_from_newer_version(data | {"version": encoded(b"2")})

    @pytest.mark.parametrize("name", ["ca.crt", "tls.crt", "tls.key"])
    def test_a_secret_with_a_damaged_or_foreign_part_is_unusable(self, name):
        data, other = stored(State.fresh([HOST], NOW)), stored(State.fresh([HOST], NOW))

        for damage in ("", encoded(b"hello"), other[name]):
            assert State.decode(data | {name: damage}, HOST, NOW) is None

    def test_an_expired_certificate_and_one_for_another_namespace_are_unusable(self):
        data = stored(State.fresh([HOST], NOW))

        assert State.decode(data, HOST, NOW + timedelta(days=366)) is None
        assert State.decode(data, "willrun.elsewhere.svc", NOW) is None

    def test_no_key_is_printed(self):
        assert "PRIVATE" not in repr([issue([HOST], NOW), State.fresh([HOST], NOW).stage([HOST], NOW)])
