"""Makes a posting of each recovery and write-off, and notes which way each difference goes."""

from django.conf import settings
from django.db import migrations

APPEND_ONLY = """
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON payouts_posting EXECUTE FUNCTION payouts_refuse()
"""
# Until now only a discrepancy's words said which way its difference went.
LOSSES = [
    r"""
    UPDATE payouts_discrepancy AS d SET loss = replace(substring(
        d.detail FROM '^The (?:statement has|partner says it paid) ([0-9][0-9,.]*), and not'), ',', ''
    )::numeric - p.amount
    FROM payouts_payout AS p WHERE p.id = d.payout_id AND d.kind = 'amount_mismatch' AND d.occurrence = 0
    """,
    r"""
    UPDATE payouts_discrepancy AS d SET loss = coalesce(
        replace(substring(d.detail FROM 'That is ([0-9][0-9,.]*) less than went out\.$'), ',', '')::numeric,
        CASE WHEN d.occurrence > 0 THEN -d.amount ELSE d.amount - (t.evidence ->> 'returned_amount')::numeric END)
    FROM payouts_transfer AS t
    WHERE (t.payout_id, t.number) = (d.payout_id, d.transfer_number) AND d.kind = 'returned'
        AND (d.outcome_amount IS NULL OR d.occurrence > 0)
    """,
]
LINE_KEYS = """
    UPDATE payouts_discrepancy AS d
    SET line_key = md5(concat_ws('|', l.reference, l.partner_reference, l.account))
    FROM payouts_line AS l WHERE (l.statement_id, l.number) = (d.statement_id, d.line_number)
"""
POSTINGS: list[str | tuple[str, list[str]]] = [
    """
    UPDATE payouts_discrepancy SET posted = outcome_amount
    WHERE closed_at IS NOT NULL AND outcome IN ('recovered', 'written_off') AND outcome_amount > 0
    """,
    (
        """
        INSERT INTO payouts_posting (finding_id, kind, amount, day, reason, posted_by, approved_by, posted_at)
        SELECT id, outcome, posted, (closed_at AT TIME ZONE %s)::date, reason, decided_by, approved_by, closed_at
        FROM payouts_discrepancy WHERE posted > 0 ORDER BY closed_at, id
        """,
        [settings.TIME_ZONE],
    ),
    "SET CONSTRAINTS ALL IMMEDIATE",  # or the table's indexes, which are made last, cannot be
]


class Migration(migrations.Migration):
    dependencies = [("payouts", "0022_guards_of_claims_and_terms")]

    operations = [
        migrations.RunSQL([APPEND_ONLY, *LOSSES, LINE_KEYS, *POSTINGS], migrations.RunSQL.noop),
    ]
