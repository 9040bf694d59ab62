"""Our company's details, kept in one place for whatever names us to others."""

from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db import transaction

from partners.models import Partner
from payouts.audit import log as audit
from payouts.models import Company

DETAILS = ("name", "address", "contact")


class CompanyForm(forms.Form):
    """It also asks what each of the `partners` calls our account."""

    name = forms.CharField(label="Company's name", max_length=200, help_text="As it is in your contracts.")
    address = forms.CharField(max_length=400, widget=forms.Textarea({"rows": 3}))
    contact = forms.CharField(max_length=300, help_text="Whom a partner answers, such as: Finance, ap@example.com")

    def __init__(self, data: Any = None, *, partners: list[Partner], is_account_needed: bool) -> None:
        super().__init__(data, initial=stored_details())
        self.slugs = [partner.slug for partner in partners]
        for partner in partners:
            self.fields[account_field(partner.slug)] = forms.CharField(
                label=f"Our account at {partner}",
                max_length=200,
                required=is_account_needed,
                help_text="The merchant ID, or the account number, by which they know you."
                if is_account_needed
                else "",
            )

    @transaction.atomic
    def save(self, by: User | str) -> None:
        if not self.has_changed():
            return
        given = self.cleaned_data
        company, _ = Company.objects.select_for_update().get_or_create(id=1)
        company.name, company.address, company.contact = (given[name] for name in DETAILS)
        company.accounts |= {slug: given[account_field(slug)] for slug in self.slugs}
        company.save()
        changes = [
            f"{self[name].label}: {self[name].initial or 'none'} → {given[name] or 'none'}"
            for name in self.changed_data
        ]
        audit.record(by, "company.changed", company.name, "\n".join(changes))


def account_field(partner: str) -> str:
    return f"account-{partner}"


def stored_details() -> dict[str, str]:
    """By the form's fields."""
    if (company := Company.objects.first()) is None:
        return {}
    accounts = {account_field(slug): account for slug, account in company.accounts.items()}
    return {name: getattr(company, name) for name in DETAILS} | accounts


def known_to(partner: str) -> Company | None:
    """None until we have all that a letter to this partner needs."""
    company = Company.objects.first()
    return company if company and company.accounts.get(partner) else None
