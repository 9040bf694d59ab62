import hashlib

from django import forms
from django.core.files.uploadedfile import UploadedFile

from payouts.base import clock
from payouts.base.ids import new_id
from payouts.models import Attachment
from payouts.tables.reading import MAX_FILE_BYTES


def refuse_large(upload: UploadedFile[bytes]) -> None:
    if (upload.size or 0) > MAX_FILE_BYTES:
        raise forms.ValidationError(f"The file is larger than {MAX_FILE_BYTES // 2**20} MB.")


def keep(upload: UploadedFile[bytes]) -> Attachment:
    upload.seek(0)
    content = upload.read()
    return Attachment.objects.create(
        id=new_id(clock.now()), name=upload.name or "file", sha256=hashlib.sha256(content).hexdigest(), content=content
    )


def described(attachment_id: str | None) -> str:
    """For the audit log, which thus pins the file's content."""
    if attachment_id is None:
        return ""
    name, sha256 = Attachment.objects.values_list("name", "sha256").get(id=attachment_id)
    return f"File: {name} (SHA-256 {sha256})"
