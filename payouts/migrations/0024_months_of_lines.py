"""Moves lines from before the first sign-off back to their months, and notes when their transfers were sent."""

from django.conf import settings
from django.db import migrations

# Lines that are older than the first sign-off went into the first open month. If both are open, they go back.
TO_THEIR_OWN_MONTHS = """
    WITH moved AS (
        SELECT u.statement_id, u.currency, u.day, date_trunc('month', u.day::timestamp)::date AS month
        FROM payouts_linesum AS u JOIN payouts_statement AS s ON s.id = u.statement_id
        GROUP BY 1, 2, 3 HAVING min(u.month) > u.day AND NOT bool_or(EXISTS (
            SELECT FROM payouts_signoff AS o WHERE (o.partner, o.currency) = (s.partner, u.currency)
                AND o.month IN (u.month, date_trunc('month', u.day::timestamp)::date)))),
    sums AS (
        UPDATE payouts_linesum AS u SET month = m.month FROM moved AS m
        WHERE (u.statement_id, u.currency, u.day) = (m.statement_id, m.currency, m.day))
    UPDATE payouts_line AS l SET month = m.month FROM moved AS m
    WHERE (l.statement_id, l.currency, l.day) = (m.statement_id, m.currency, m.day)
"""
SENT_MONTHS = """
    UPDATE payouts_line AS l SET sent_month = sent.month
    FROM payouts_transfer AS t JOIN partners_partner AS p ON p.slug = t.partner, LATERAL (
        SELECT date_trunc('month', (t.milestones ->> 'began_at')::timestamptz
            AT TIME ZONE coalesce(nullif(p.statement_time_zone, ''), %s))::date AS month) AS sent
    WHERE (t.payout_id, t.number) = (l.payout_id, l.transfer_number)
        AND sent.month <> date_trunc('month', l.day::timestamp)::date
"""
# Sums are only added to: such lines are taken out as they were summed, and put back with the new columns.
SUMMED_AGAIN = """
    INSERT INTO payouts_linesum
        (statement_id, day, month, currency, kind, status, sent_month, sent_currency, count, amount, fee, sent_amount)
    SELECT statement_id, day, month, currency, kind, status, side.sent_month, side.sent_currency,
        sum(sign), sum(sign * amount), sum(sign * fee),
        coalesce(sum(sign(amount) * sent_amount) FILTER (WHERE side.sent_currency IS NOT NULL), 0)
    FROM payouts_line AS l, LATERAL (
        VALUES (-1, NULL, NULL), (1, l.sent_month, nullif(l.sent_currency, l.currency))
    ) AS side(sign, sent_month, sent_currency)
    WHERE l.sent_month IS NOT NULL OR l.sent_currency <> l.currency
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
"""


class Migration(migrations.Migration):
    dependencies = [("payouts", "0023_postings_of_outcomes")]

    operations = [
        migrations.RunSQL(
            [TO_THEIR_OWN_MONTHS, (SENT_MONTHS, [settings.TIME_ZONE]), SUMMED_AGAIN], migrations.RunSQL.noop
        ),
    ]
