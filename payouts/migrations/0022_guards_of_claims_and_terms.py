"""A sent claim stays as it is, and changes of tariffs, credits and sources go in the audit log."""

from django.db import migrations

LOG_CHANGES = """
CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON partners_tariff FOR EACH ROW
EXECUTE FUNCTION payouts_log_change('tariff', $sql$concat_ws(' ', $1 ->> 'partner_id', $1 ->> 'currency',
    nullif($1 ->> 'country', ''), nullif($1 ->> 'method', ''), nullif($1 ->> 'provider', ''),
    'from', $1 ->> 'since')$sql$);
CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON partners_credittier FOR EACH ROW
EXECUTE FUNCTION payouts_log_change('credit', $sql$concat_ws(' ', $1 ->> 'partner_id', $1 ->> 'target',
    'below', trim_scale(($1 ->> 'below')::numeric))$sql$)
"""
STOP_LOGGING = "DROP TRIGGER log_change ON partners_tariff; DROP TRIGGER log_change ON partners_credittier"


START_LOGGING = """
CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON partners_source FOR EACH ROW
EXECUTE FUNCTION payouts_log_change('source', $sql$concat_ws(' ', $1 ->> 'partner_id', $1 ->> 'url')$sql$)
"""


class Migration(migrations.Migration):
    dependencies = [("payouts", "0021_money_owed_and_sources")]

    operations = [
        migrations.RunSQL(
            [
                "CREATE TRIGGER stays_as_sent BEFORE DELETE OR UPDATE OF partner, sent_at, reply_by, letter, files "
                "ON payouts_claim FOR EACH ROW WHEN (OLD.sent_at IS NOT NULL) EXECUTE FUNCTION payouts_refuse()",
                "CREATE TRIGGER stays_as_sent BEFORE DELETE OR UPDATE OF claim_id, finding_id, at_stake, amount "
                "ON payouts_claimitem FOR EACH ROW WHEN (OLD.amount IS NOT NULL) EXECUTE FUNCTION payouts_refuse()",
            ],
            migrations.RunSQL.noop,
        ),
        migrations.RunSQL([LOG_CHANGES], STOP_LOGGING),
        migrations.RunSQL([START_LOGGING], "DROP TRIGGER log_change ON partners_source"),
    ]
