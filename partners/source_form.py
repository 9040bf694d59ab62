"""The one place where a source is validated, for the admin and the partners file alike."""

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from copy import copy
from hashlib import sha256
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from django import forms
from django.core.exceptions import ValidationError

from partners import credentials
from partners.errors import PartnerError
from partners.forms import MAX_VALUE_CHARACTERS, ListField, TableField
from partners.models import Source
from partners.repointing import readable_credentials
from partners.source_addresses import SourceAddress, SourceKind, folder_objection, is_open_to_the_admin, read_address
from partners.transport import AUTHORITY, PROXY, transport_of

CREDENTIALS = {
    SourceKind.SFTP: ("private_key", "passphrase", "password", PROXY.name),
    SourceKind.MAILBOX: ("password", AUTHORITY.name, PROXY.name),
    SourceKind.FOLDER: (),
}
ONLY_FOR = {
    "host_key": SourceKind.SFTP,
    **dict.fromkeys(("senders", "verified_by", "trust_from", "attachments"), SourceKind.MAILBOX),
}

_HOST_KEY = re.compile(r"(?:^|\s)(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) +([A-Za-z0-9+/]+=*)")
_SENDER = re.compile(r"[a-z0-9._%+=-]{0,64}@([a-z0-9-]{1,63}\.)+[a-z0-9-]{2,63}")


def fingerprint(host_key: str) -> str:
    """As OpenSSH prints it, and as a bank gives it."""
    digest = sha256(b64decode(host_key.split()[1])).digest()
    return f"SHA256:{b64encode(digest).decode().rstrip('=')}"


class SendersField(ListField):
    example = "statements@bank.example, @reports.bank.example"

    def to_python(self, value: object) -> list[str]:
        senders = [str(each).lower() for each in self.items(value)]
        if not all(map(_SENDER.fullmatch, senders)):
            raise ValidationError(f"Give addresses, or whole domains, such as {self.example}.")
        return list(dict.fromkeys(senders))


class SourceForm(forms.ModelForm[Source]):
    """It takes credentials as a table. The admin has a field for each, and overrides the hooks."""

    credentials = TableField(takes_literals=False)

    class Meta:
        model = Source
        fields = ["url", *ONLY_FOR, "since", "every_minutes", "late_after_hours"]
        field_classes = {"senders": SendersField}

    def __init__(self, *given: Any, is_from_file: bool = False, **named: Any) -> None:
        """Whoever can load a file has the server already, so that may name any folder."""
        super().__init__(*given, **named)
        self.is_from_file, self.stored = is_from_file, copy(self.instance)

    def given_credentials(self, kept: Mapping[str, str]) -> Mapping[str, str]:
        """`kept` are the stored ones, if they are for the same host and user."""
        given: dict[str, str] | None = self.cleaned_data.get("credentials")
        return kept if given is None else given

    def refuse_credential(self, name: str, problem: str) -> None:
        self.add_error("credentials", f"{name}: {problem}")

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"]
        try:
            address = read_address(url)
        except ValueError as error:
            raise ValidationError(str(error)) from None
        if Source.objects.filter(partner=self.instance.partner_id, url=url).exclude(pk=self.instance.pk).exists():
            raise ValidationError("This partner already has this source.")
        if address.kind is SourceKind.FOLDER and url != self.stored.url:
            real = Path(address.path).resolve()
            if not (self.is_from_file or is_open_to_the_admin(real)):
                raise ValidationError(
                    "The admin may use only folders that are named in PAYOUTDESK_SOURCE_FOLDERS. "
                    "Ask whoever runs the server to add this one."
                )
            if objection := folder_objection(Path(address.path), real):
                raise ValidationError(objection)
        return url

    def clean_host_key(self) -> str:
        """Each line may be as in a `known_hosts` file, or as `ssh-keyscan` prints it."""
        keys = []
        for line in filter(None, map(str.strip, self.cleaned_data["host_key"].splitlines())):
            if not line.startswith("#"):
                keys.append(" ".join(found.groups()) if (found := _HOST_KEY.search(line)) else "")
        try:
            for key in keys:
                load_ssh_public_key(key.encode())
        except (ValueError, UnsupportedAlgorithm):
            raise ValidationError("Give the server's whole public key, such as ssh-ed25519 AAAAC3Nz...") from None
        return "\n".join(dict.fromkeys(keys))

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        address = read_address(data["url"])
        for name, kind in ONLY_FOR.items():
            if data.get(name) and address.kind is not kind:
                self.add_error(name, f"This is only for an address that begins with {kind}://.")
        if address.kind is SourceKind.SFTP and self.is_from_file and not data.get("host_key"):
            self.add_error("host_key", "Give the server's public key. The partner has it, and ssh-keyscan prints it.")
        if address.kind is SourceKind.MAILBOX:
            if not data.get("senders"):
                self.add_error("senders", f"Name the addresses that the partner sends from: {SendersField.example}.")
            if bool(data.get("verified_by")) == bool(data.get("trust_from")):
                self.add_error(
                    "verified_by",
                    "Anyone can forge a From line. Either name the mail server that verifies it (verified_by = "
                    '"mx.google.com"), or believe it with no proof (trust_from = true). Do not do both.',
                )
        self._clean_credentials(address)
        return data

    def _clean_credentials(self, address: SourceAddress) -> None:
        names, stored = CREDENTIALS[address.kind], readable_credentials(self.stored)
        is_same_account = bool(self.stored.url) and self.stored.address.account == address.account
        given = self.given_credentials(stored if is_same_account else {})
        given = {name: value for name, value in given.items() if value}
        for name, value in given.items():
            unknown = f"Unknown. This kind of source takes {', '.join(names) or 'none'}."
            if problem := _problem_with(name, value) if name in names else unknown:
                self.refuse_credential(name, problem)
        if names and not given.keys() & {"private_key", "password"}:
            wanted = "a private key or a password" if address.kind is SourceKind.SFTP else "the password"
            moved = " Those that are stored are never sent to another host or user." * (not is_same_account)
            self.refuse_credential(names[0], f"Give {wanted}.{moved if stored else ''}")
        if not given or given != stored:  # the audit log shows every change of the stored text
            self.instance.encrypted_credentials = credentials.encrypt(given) if given else ""

    def save(self, commit: bool = True) -> Source:
        """One that is as it was keeps its `changed_at`, so that a proposal about it still holds."""
        names = [*self.Meta.fields, "encrypted_credentials"]
        is_changed = any(getattr(self.instance, name) != getattr(self.stored, name) for name in names)
        return super().save(commit and is_changed)


def _problem_with(name: str, value: str) -> str:
    if "\0" in value or len(value) > MAX_VALUE_CHARACTERS:
        return f"Give at most {MAX_VALUE_CHARACTERS:,} characters, and no NUL."
    try:
        if credentials.variable_of(value):
            return ""
        if name == "private_key" and "PRIVATE KEY-----" not in value:
            return "Give the text of the key, which begins with -----BEGIN, or env: and a variable's name."
        transport_of("https://localhost", {name: value})  # which refuses a proxy or a CA that it cannot use
    except PartnerError as error:
        return error.message
    return ""
