"""Lets a withdrawal delete the payouts that its own file added, and nothing else."""

from django.db import migrations

# The one way for these rows to go: with the load of history that added them, while it is being withdrawn, and only if
# no partner or sender has had a word on their payout. Which load added a row can never be changed.
MAY_GO = """
CREATE FUNCTION payouts_history_may_go(load_id integer, payout uuid) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
            SELECT FROM payouts_import WHERE id = load_id AND kind = 'history' AND state = 'withdrawing' AND NOT counts)
        AND NOT EXISTS (SELECT FROM payouts_historymark WHERE (load, kind, payout_id) = (load_id, 'answered', payout));
END $$
"""
IS_WITHDRAWING = """
CREATE FUNCTION payouts_history_is_withdrawing() RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM payouts_import WHERE kind = 'history' AND state = 'withdrawing')
$$
"""
LOAD_OF_PAYOUT = """
CREATE FUNCTION payouts_load_of(uuid) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT loaded_by FROM payouts_payout WHERE id = $1
$$
"""
LOAD_OF_TRANSFER = """
CREATE FUNCTION payouts_load_of(uuid, integer) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT loaded_by FROM payouts_transfer WHERE (payout_id, number) = ($1, $2)
$$
"""
# By table: the updates that were refused, those that now are too, and the load and the payout of a row.
GUARDED = {
    "payouts_payout": ("UPDATE OF id, reference, amount, currency", ", loaded_by", "OLD.loaded_by, OLD.id"),
    "payouts_transfer": (
        "UPDATE OF payout_id, number, partner, reference, account",
        ", loaded_by",
        "OLD.loaded_by, OLD.payout_id",
    ),
    "payouts_event": ("UPDATE", "", "payouts_load_of(OLD.payout_id), OLD.payout_id"),
    "payouts_call": ("", "", "payouts_load_of(OLD.payout_id, OLD.transfer_number), OLD.payout_id"),
}
APPEND_ONLY = "CREATE OR REPLACE TRIGGER append_only BEFORE {} TRUNCATE ON {} EXECUTE FUNCTION payouts_refuse()"
ONLY_WITHDRAWN = """
CREATE TRIGGER only_while_withdrawing BEFORE DELETE ON {0} FOR EACH STATEMENT
WHEN (NOT payouts_history_is_withdrawing()) EXECUTE FUNCTION payouts_refuse();
CREATE TRIGGER only_withdrawn BEFORE DELETE ON {0} FOR EACH ROW
WHEN (NOT payouts_history_may_go({1})) EXECUTE FUNCTION payouts_refuse()
"""


class Migration(migrations.Migration):
    dependencies = [("payouts", "0024_months_of_lines")]

    operations = [
        migrations.RunSQL([MAY_GO], "DROP FUNCTION payouts_history_may_go"),
        migrations.RunSQL([IS_WITHDRAWING], "DROP FUNCTION payouts_history_is_withdrawing"),
        migrations.RunSQL([LOAD_OF_PAYOUT], "DROP FUNCTION payouts_load_of(uuid)"),
        migrations.RunSQL([LOAD_OF_TRANSFER], "DROP FUNCTION payouts_load_of(uuid, integer)"),
        *(
            migrations.RunSQL(
                [ONLY_WITHDRAWN.format(table, row), APPEND_ONLY.format(updates and f"{updates}{more} OR", table)],
                [
                    APPEND_ONLY.format(f"{updates and f'{updates} OR'} DELETE OR", table),
                    f"DROP TRIGGER only_while_withdrawing ON {table}",
                    f"DROP TRIGGER only_withdrawn ON {table}",
                ],
            )
            for table, (updates, more, row) in GUARDED.items()
        ),
    ]
