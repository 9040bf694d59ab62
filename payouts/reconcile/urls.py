from datetime import date

from django.urls import include, path, register_converter
from django.urls.converters import StringConverter

from payouts.base.calendar import FIRST_DAY, LAST_DAY
from payouts.reconcile import mapping_views as mappings
from payouts.reconcile.discrepancies import bulk_views, detail_views, list_views, posting_views
from payouts.reconcile.fees import views as fees
from payouts.reconcile.ledger import views as ledger
from payouts.reconcile.months import views as months
from payouts.reconcile.overview import views as overview
from payouts.reconcile.reports import views as reports
from payouts.reconcile.statements import archive_views as archives
from payouts.reconcile.statements import views as statements


class MonthConverter:
    regex = "[0-9]{4}-[0-9]{2}"

    def to_python(self, value: str) -> date:
        first = date.fromisoformat(f"{value}-01")
        if not FIRST_DAY <= first <= LAST_DAY:
            raise ValueError(value)
        return first

    def to_url(self, value: date) -> str:
        return f"{value:%Y-%m}"


class CurrencyConverter(StringConverter):
    regex = "[A-Z]{3}"


register_converter(MonthConverter, "month")
register_converter(CurrencyConverter, "currency")

_STATEMENT = "statements/<int:statement_id>/"
_MONTH = "months/<month:first>/<slug:slug>/<currency:currency>/"

_DISCREPANCIES = [
    path("", list_views.discrepancies, name="discrepancies"),
    path("export.csv", list_views.export, name="export_discrepancies"),
    path("bulk/", bulk_views.preview, name="preview_discrepancies"),
    path("bulk/<int:action_id>/", bulk_views.show, name="discrepancy_bulk"),
    path("bulk/<int:action_id>/confirm/", bulk_views.confirm, name="confirm_discrepancies"),
    path("<int:discrepancy_id>/", detail_views.discrepancy, name="discrepancy"),
    path("<int:discrepancy_id>/take/", detail_views.take, name="take_discrepancy"),
    path("<int:discrepancy_id>/fees/", fees.lines, name="fee_lines"),
    path("<int:discrepancy_id>/fees.csv", fees.export, name="export_fee_lines"),
    path("<int:discrepancy_id>/assign/", detail_views.assign, name="assign_discrepancy"),
    path("<int:discrepancy_id>/note/", detail_views.note, name="note_discrepancy"),
    path("<int:discrepancy_id>/outcome/", detail_views.decide, name="decide_discrepancy"),
    path("<int:discrepancy_id>/accept/", detail_views.accept, name="accept_suggestion"),
    path("<int:discrepancy_id>/record/", detail_views.record, name="record_line"),
    path("<int:discrepancy_id>/approve/", detail_views.approve, name="approve_outcome"),
    path("<int:discrepancy_id>/reject/", detail_views.reject, name="reject_outcome"),
    path("<int:discrepancy_id>/reverse/", posting_views.reverse_posting, name="reverse_posting"),
    path("<int:discrepancy_id>/came-back/", posting_views.recover_late, name="recover_late"),
]
_RECONCILIATION = [
    path("", overview.overview, name="reconciliation"),
    path("statements/", statements.statements, name="statements"),
    path("statements/new/", statements.upload, name="upload_statement"),
    path(_STATEMENT, statements.show, name="statement"),
    path(f"{_STATEMENT}file/", statements.download, name="statement_file"),
    path(f"{_STATEMENT}import/", statements.confirm, name="confirm_statement"),
    path(f"{_STATEMENT}cancel/", statements.cancel, name="cancel_statement"),
    path(f"{_STATEMENT}period/", statements.correct_period, name="correct_statement_period"),
    path(f"{_STATEMENT}withdrawal/", statements.withdrawal, name="statement_withdrawal"),
    path(f"{_STATEMENT}withdraw/", statements.withdraw, name="withdraw_statement"),
    path(f"{_STATEMENT}read/", statements.read_again, name="read_statement_again"),
    path(f"{_STATEMENT}vouch/", reports.vouch, name="vouch_for_report"),
    path("ledger/", ledger.ledger, name="ledger"),
    path("ledger/settings/", ledger.change_settings, name="change_ledger_settings"),
    path("fees/", fees.fees, name="fees"),
    path("archives/<uuid:archive>/", archives.show, name="archive"),
    path("archives/<uuid:archive>/import/", archives.confirm, name="confirm_archive"),
    path("archives/<uuid:archive>/cancel/", archives.cancel, name="cancel_archive"),
    path("months/", months.months, name="months"),
    path("months/<month:first>/", months.months, name="months"),
    path("months/<month:first>/journal.csv", months.journal_without_partner, name="journal_without_partner"),
    path(_MONTH, months.one_month, name="month"),
    path(f"{_MONTH}sign-off/", months.sign_off, name="sign_off"),
    path(f"{_MONTH}<slug:name>.csv", months.export, name="month_export"),
    path("statements/<int:statement_id>/mapping/", mappings.map_statement, name="map_statement"),
    path("mappings/", mappings.mappings, name="mappings"),
    path("mappings/<int:mapping_id>/", mappings.edit_mapping, name="edit_mapping"),
    path("mappings/<int:mapping_id>/remove/", mappings.remove_mapping, name="remove_mapping"),
]
urlpatterns = [path("discrepancies/", include(_DISCREPANCIES)), path("reconciliation/", include(_RECONCILIATION))]
