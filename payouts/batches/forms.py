from django import forms
from django.core.files.uploadedfile import UploadedFile

from payouts.models.batches import MAX_ROWS
from payouts.tables.reading import MAX_FILE_BYTES


class UploadForm(forms.Form):
    file = forms.FileField(help_text=f"CSV, XLSX or XLS, of up to {MAX_ROWS:,} rows and {MAX_FILE_BYTES // 2**20} MB.")
    decimal_mark = forms.ChoiceField(
        required=False,
        choices=[("", "As the file shows"), (".", "Point: 1,234.50"), (",", "Comma: 1.234,50")],
        help_text="Needed only where an amount such as 1,500 could be read in two ways.",
    )

    def clean_file(self) -> UploadedFile[bytes]:
        file: UploadedFile[bytes] = self.cleaned_data["file"]
        if (file.size or 0) > MAX_FILE_BYTES:
            raise forms.ValidationError(f"The file is larger than {MAX_FILE_BYTES // 2**20} MB. Split it.")
        return file
