"""OpenSSH's server and Dovecot, on loopback, from the packages that `./run test` unpacks.

They run as an ordinary user, who is `nobody` where the tests run as root, so they need no account or folder of the
system's. nss_wrapper tells the SSH server of a user named "payouts".
"""

import grp
import ipaddress
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

UNPACKED = Path(sys.prefix, "servers")
PASSWORD = "open sesame"
PASSWORD_HASH = "$5$tests$U4jQ190fVPeDzf0kbRCnUKnhaWDXu7TjFcInIPu3TY6"
NOBODY = 65534
UID, GID = (os.getuid(), os.getgid()) if os.getuid() else (NOBODY, NOBODY)

SSHD_CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host_ed25519
HostKey {folder}/host_ecdsa
AuthorizedKeysFile {folder}/authorized_keys
PidFile none
StrictModes no
Subsystem sftp internal-sftp
"""
DOVECOT_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
libexec_dir = {programs}/usr/lib/dovecot
log_path = /dev/stderr
import_environment = LD_LIBRARY_PATH
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
protocols = imap
listen = 127.0.0.1
ssl_cert = <{folder}/certificate.pem
ssl_key = <{folder}/key.pem
auth_failure_delay = 0
auth_username_chars =
mail_location = maildir:{folder}/mail/%n
passdb {{
  driver = static
  args = password=sesame nodelay=y
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/mail/%n
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = 0
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
"""


class SftpServer(NamedTuple):
    port: int
    folder: Path
    host_keys: list[str]
    private_key: str


class ImapServer(NamedTuple):
    port: int
    certificate: Path
    password: str = "sesame"


def ssh_key(key=None):
    """Its private and its public half."""
    key = key or ed25519.Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    return private.decode(), key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


@contextmanager
def sftp_server():
    with _private_folder() as (folder, programs):
        port, (private_key, public_key) = _free_port(), ssh_key()
        hosts = {"host_ed25519": ssh_key(), "host_ecdsa": ssh_key(ec.generate_private_key(ec.SECP256R1()))}
        files = {name: private for name, (private, _) in hosts.items()}
        files |= {"authorized_keys": public_key, "sshd_config": SSHD_CONFIG.format(port=port, folder=folder)}
        # Since version 9.8 it is several programs.
        for part in ("Session", "Auth"):
            if (path := programs / f"usr/lib/openssh/sshd-{part.lower()}").exists():
                files["sshd_config"] += f"Sshd{part}Path {path}\n"
        files |= {"passwd": f"payouts:{PASSWORD_HASH}:{UID}:{GID}::{folder}:/bin/sh\n", "group": f"payouts:x:{GID}:\n"}
        accounts = {f"NSS_WRAPPER_{name.upper()}": str(folder / name) for name in ("passwd", "group")}
        command = [programs / "usr/sbin/sshd", "-D", "-e", "-f", folder / "sshd_config"]
        with _running(command, folder, port, files, LD_PRELOAD="libnss_wrapper.so", **accounts):
            yield SftpServer(port, folder, [public for _, public in hosts.values()], private_key)


@contextmanager
def imap_server():
    """Any user has a mailbox."""
    with _private_folder() as (folder, programs):
        port, config = _free_port(), folder / "dovecot.conf"
        _relocate_modules(folder, programs / "usr/lib/dovecot")
        account = {"user": pwd.getpwuid(UID).pw_name, "group": grp.getgrgid(GID).gr_name}
        files = _certificate()
        files[config.name] = DOVECOT_CONFIG.format(port=port, folder=folder, programs=programs, **account)
        # Dovecot would look for doveconf in /usr/bin, and have that start it again in this way.
        command = [programs / "usr/bin/doveconf", "-f", "service=master", "-c", config, "-m", "master", "-p", "-e"]
        command += [programs / "usr/sbin/dovecot", "-F", "-c", config]
        with _running(command, folder, port, files, DOVECOT_PRESERVE_ENVS="LD_LIBRARY_PATH"):
            yield ImapServer(port, folder / "certificate.pem")


@contextmanager
def _private_folder():
    """With a copy of the programs, since `nobody` may be unable to reach the checkout."""
    if not UNPACKED.exists():
        pytest.fail(
            "These tests need Debian's openssh-server, dovecot-core, dovecot-imapd and libnss-wrapper, unpacked into "
            f"{UNPACKED}. ./run test does that wherever there is apt-get."
        )
    with tempfile.TemporaryDirectory(prefix="pd-", dir="/tmp") as name:
        yield Path(name), shutil.copytree(UNPACKED, Path(name, "programs"), symlinks=True)


@contextmanager
def _running(command, folder, port, files, **environment):
    for name, text in files.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o600)
        os.chown(folder / name, UID, GID)
    os.chown(folder, UID, GID)
    libraries = sorted({str(each.parent) for each in folder.glob("programs/**/lib*.so*")})
    environment["LD_LIBRARY_PATH"] = ":".join(libraries)
    user = {} if os.getuid() else {"user": UID, "group": GID, "extra_groups": []}
    with (folder / "log").open("w") as log:
        os.chown(log.name, UID, GID)
        process = subprocess.Popen(command, cwd=folder, env=environment, stderr=log, start_new_session=True, **user)
    try:
        while not _is_listening(port):
            assert process.poll() is None, (folder / "log").read_text()
            time.sleep(0.02)
        yield
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _relocate_modules(folder, dovecot):
    """Their path is compiled in. Ours has the same length, so it can take that one's place in our copy."""
    built_in, ours = b"/usr/lib/dovecot/modules", folder / "modules"
    assert len(bytes(ours)) == len(built_in)
    ours.symlink_to(dovecot / "modules")
    for path in dovecot.iterdir():
        if path.is_file() and not path.is_symlink() and built_in in (content := path.read_bytes()):
            path.write_bytes(content.replace(built_in, bytes(ours)))


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _certificate():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Test mail server")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    return {
        "certificate.pem": certificate.public_bytes(Encoding.PEM).decode(),
        "key.pem": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
    }
