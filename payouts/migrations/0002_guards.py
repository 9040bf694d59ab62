"""What the database itself sees to: history is only added to, and every change of a setting or a role is logged."""

from django.db import migrations

REFUSE = """
CREATE FUNCTION payouts_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only, so this % is refused', TG_TABLE_NAME, TG_OP
        USING ERRCODE = 'integrity_constraint_violation';
END $$
"""
# By table, the updates that are refused outright. No row of any is ever removed.
APPEND_ONLY = {
    "payouts_auditentry": "UPDATE",
    "payouts_event": "UPDATE",
    "payouts_call": "",
    "payouts_attachment": "",
    "payouts_report": "UPDATE",
    "payouts_signoff": "UPDATE OF partner, currency, month, signed_at, signed_by, note, figures",
    "payouts_payout": "UPDATE OF id, reference, amount, currency",
    "payouts_transfer": "UPDATE OF payout_id, number, partner, reference, account",
    "payouts_decision": "UPDATE OF payout_id, kind, reason, evidence, attachment_id, written_word, partner_reference, "
    "old_recipient, new_recipient, proposed_by_id, proposed_at",
}

# What no open payout, decision or discrepancy rests on. The purge asks these, and so does the guard.
REPLIES_MAY_GO = """
CREATE FUNCTION payouts_replies_may_go(uuid) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
            SELECT FROM payouts_payout WHERE id = $1 AND state IN ('paid', 'failed', 'cancelled', 'returned')
                AND check_at IS NULL AND NOT overdue)
        AND NOT EXISTS (SELECT FROM payouts_decision WHERE payout_id = $1)
        AND NOT EXISTS (SELECT FROM payouts_discrepancy WHERE payout_id = $1)
$$
"""
FILE_MAY_GO = """
CREATE FUNCTION payouts_file_may_go(uuid) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT NOT EXISTS (SELECT FROM payouts_decision WHERE attachment_id = $1)
        AND NOT EXISTS (SELECT FROM payouts_bulkaction WHERE given ->> 'attachment' = $1::text)
$$
"""
# By table, the column that a purge empties, and when it may. Any other update is refused.
PURGED = {
    "payouts_call": ("body", "payouts_replies_may_go(OLD.payout_id)"),
    "payouts_attachment": ("content", "payouts_file_may_go(OLD.id)"),
}
ONLY_PURGED = """
CREATE TRIGGER only_purged BEFORE UPDATE ON {0} FOR EACH ROW WHEN (NOT (
    NEW.purged AND NOT OLD.purged AND NEW.{1} = '' AND {2}
    AND to_jsonb(NEW) - 'purged' - 'reply_group' - '{1}' = to_jsonb(OLD) - 'purged' - 'reply_group' - '{1}'
)) EXECUTE FUNCTION payouts_refuse()
"""

# The arguments are the kind of thing, SQL for its name, and optionally SQL for the detail. `$1` is the row as JSON.
LOG_CHANGE = """
CREATE FUNCTION payouts_log_change() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    was jsonb := to_jsonb(OLD);
    becomes jsonb := to_jsonb(NEW);
    subject text;
    detail text;
BEGIN
    IF TG_TABLE_NAME = 'partners_partner' THEN  -- each option is logged as a setting of its own
        SELECT was - 'options' || coalesce(jsonb_object_agg('options.' || key, value), '{}')
        INTO was FROM jsonb_each(was -> 'options');
        SELECT becomes - 'options' || coalesce(jsonb_object_agg('options.' || key, value), '{}')
        INTO becomes FROM jsonb_each(becomes -> 'options');
    END IF;
    SELECT string_agg(
        name || CASE
            WHEN name IN ('password', 'encrypted_credentials', 'digest') THEN ': (not shown)'
            WHEN TG_OP = 'UPDATE' THEN format(
                ': %s → %s', coalesce(was -> name, 'null'), coalesce(becomes -> name, 'null'))
            ELSE ': ' || (coalesce(becomes, was) -> name)::text END, ', ' ORDER BY name)
    INTO detail FROM jsonb_object_keys(coalesce(was || becomes, becomes, was)) AS name
    WHERE name NOT IN ('id', 'changed_at', 'created_at', 'last_login', 'last_used_at', 'date_joined')
        AND coalesce(was ->> name, '') <> coalesce(becomes ->> name, '');
    IF detail IS NULL THEN
        RETURN NULL;
    END IF;
    EXECUTE 'SELECT ' || TG_ARGV[1] INTO subject USING coalesce(becomes, was);
    IF TG_NARGS > 2 THEN
        EXECUTE 'SELECT ' || TG_ARGV[2] INTO detail USING coalesce(becomes, was);
    END IF;
    INSERT INTO payouts_auditentry (at, actor, action, subject, detail) VALUES (
        clock_timestamp(),
        coalesce(
            nullif(current_setting('payoutdesk.actor', true), ''),
            nullif(current_setting('application_name'), ''),
            'Database user ' || session_user),
        TG_ARGV[0] || CASE TG_OP WHEN 'INSERT' THEN '.added' WHEN 'UPDATE' THEN '.changed' ELSE '.removed' END,
        coalesce(subject, ''),
        coalesce(detail, ''));
    RETURN NULL;
END $$
"""
USER = "username FROM auth_user WHERE id = ($1 ->> 'user_id')::int"
GROUP = "name FROM auth_group WHERE id = ($1 ->> 'group_id')::int"
PERMISSION = "codename FROM auth_permission WHERE id = ($1 ->> 'permission_id')::int"
LOGGED = {
    "partners_partner": ["partner", "$1 ->> 'slug'"],
    "partners_route": [
        "route",
        "concat_ws(' ', $1 ->> 'partner_id', $1 ->> 'country', $1 ->> 'currency', nullif($1 ->> 'provider', ''))",
    ],
    "partners_maintenancewindow": ["maintenance", "concat_ws(' ', $1 ->> 'partner_id', $1 ->> 'day')"],
    "partners_ownrule": ["rule", "concat_ws(' ', $1 ->> 'partner_id', $1 ->> 'kind', $1 ->> 'verdict')"],
    "payouts_ceiling": ["ceiling", "$1 ->> 'currency'"],
    "payouts_dailytotal": [
        "daily_total",
        "concat_ws(' ', (SELECT name FROM payouts_apikey WHERE id = ($1 ->> 'key_id')::int), $1 ->> 'currency')",
    ],
    "payouts_endpoint": ["endpoint", "$1 ->> 'name'"],
    "payouts_channel": ["channel", "$1 ->> 'name'"],
    "payouts_apikey": ["api_key", "$1 ->> 'name'"],
    "auth_user": ["user", "$1 ->> 'username'"],
    "auth_user_groups": ["role", USER, GROUP],
    "auth_user_user_permissions": ["permission", USER, PERMISSION],
    "auth_group": ["group", "$1 ->> 'name'"],
    "auth_group_permissions": ["group_permission", GROUP, PERMISSION],
}


class Migration(migrations.Migration):
    dependencies = [("payouts", "0001_initial"), ("auth", "0012_alter_user_first_name_max_length")]

    operations = [
        migrations.RunSQL([REFUSE], "DROP FUNCTION payouts_refuse CASCADE"),
        migrations.RunSQL([REPLIES_MAY_GO], "DROP FUNCTION payouts_replies_may_go CASCADE"),
        migrations.RunSQL([FILE_MAY_GO], "DROP FUNCTION payouts_file_may_go CASCADE"),
        migrations.RunSQL([ONLY_PURGED.format(table, *how) for table, how in PURGED.items()], migrations.RunSQL.noop),
        migrations.RunSQL([LOG_CHANGE], "DROP FUNCTION payouts_log_change CASCADE"),
        migrations.RunSQL(
            [
                f"CREATE TRIGGER append_only BEFORE {updates and f'{updates} OR'} DELETE OR TRUNCATE ON {table} "
                "EXECUTE FUNCTION payouts_refuse()"
                for table, updates in APPEND_ONLY.items()
            ],
            migrations.RunSQL.noop,
        ),
        migrations.RunSQL(
            [
                "CREATE TRIGGER frozen_once BEFORE UPDATE OF files ON payouts_signoff FOR EACH ROW "
                "WHEN (OLD.files IS NOT NULL) EXECUTE FUNCTION payouts_refuse()",
                "CREATE TRIGGER never_changed BEFORE UPDATE ON payouts_filepart EXECUTE FUNCTION payouts_refuse()",
            ],
            migrations.RunSQL.noop,
        ),
        migrations.RunSQL(
            [
                f"CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW "
                f"EXECUTE FUNCTION payouts_log_change({', '.join(f'$sql${each}$sql$' for each in arguments)})"
                for table, arguments in LOGGED.items()
            ],
            migrations.RunSQL.noop,
        ),
    ]
