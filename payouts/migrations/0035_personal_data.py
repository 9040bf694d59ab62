"""Erasing personal data. The guards let an update through only if it takes such data out, and does nothing else."""

from django.db import migrations, models

FUNCTIONS = {
    "payouts_is_erased(uuid)": "EXISTS (SELECT FROM payouts_payout WHERE id = $1 AND course ? 'erased_at')",
    "payouts_erasure_is_running()": "EXISTS (SELECT FROM payouts_erasure WHERE finished_at IS NULL)",
    "payouts_erasing_is_in_use()": """
        payouts_erasure_is_running() OR EXISTS (SELECT FROM payouts_payout WHERE course ? 'erased_at')""",
    # The second text is the first, with some stretches of it replaced by the mark.
    "payouts_is_redacted(text, text)": r"""
        $1 = $2 OR $1 LIKE replace(regexp_replace($2, '([\\%_])', '\\\1', 'g'), '[erased]', '_%')""",
    "payouts_is_unnamed(jsonb, jsonb)": """
        $2 IS NOT DISTINCT FROM $1
        OR coalesce($2 = $1 || '{"name": "[erased]", "account": "", "details": {}}', false)""",
    "payouts_payload_is_erased(jsonb, jsonb)": """
        $2 IS NOT DISTINCT FROM $1 OR coalesce(
            ($2 - 'payout') #- '{decision,reason}' = ($1 - 'payout') #- '{decision,reason}'
            AND payouts_is_redacted(coalesce($1 #>> '{decision,reason}', ''), coalesce($2 #>> '{decision,reason}', ''))
            AND payouts_is_unnamed($1 #> '{payout,recipient}', $2 #> '{payout,recipient}')
            AND ($2 -> 'payout') - 'recipient' = (($1 -> 'payout') - 'recipient') || (
                SELECT coalesce(jsonb_object_agg(key, value), '{}')
                FROM jsonb_each('{"narration": "", "purpose": "", "sender": {}, "metadata": {}}')
                WHERE $1 -> 'payout' ? key), false)""",
    # Entries about sign-ins, users, keys and settings are never changed.
    "payouts_may_name_a_person(text)": """split_part($1, '.', 1) IN (
        'export', 'bulk', 'batch', 'statement', 'import', 'rejected_file', 'discrepancy', 'claim', 'alert', 'proposal',
        'personal_data')""",
}
REFUSE = "EXECUTE FUNCTION payouts_refuse()"
APPEND_ONLY = f"CREATE OR REPLACE TRIGGER append_only BEFORE {{}} OR TRUNCATE ON {{}} {REFUSE}"
ONLY_ERASED = f"""
CREATE TRIGGER only_if_erasing BEFORE UPDATE OF {{0}} ON {{1}} FOR EACH STATEMENT
WHEN (NOT payouts_erasing_is_in_use()) {REFUSE};
CREATE TRIGGER only_erased BEFORE UPDATE OF {{0}} ON {{1}} FOR EACH ROW WHEN (({{2}}) IS NOT TRUE) {REFUSE}
"""
IS_ERASED = "payouts_is_erased(OLD.payout_id)"
# By table: what was refused outright, what still is, the columns that erasing may change, and how.
GUARDED = {
    "payouts_event": (
        "UPDATE",
        "UPDATE OF payout_id, sequence, feed_position, type, at, actor",
        "note, payload",
        f"""{IS_ERASED} AND payouts_is_redacted(OLD.note, NEW.note)
            AND payouts_payload_is_erased(OLD.payload, NEW.payload)""",
    ),
    "payouts_transfer": (
        "UPDATE OF payout_id, number, partner, reference, account, loaded_by",
        "UPDATE OF payout_id, number, partner, reference, loaded_by",
        "account",
        f"{IS_ERASED} AND NEW.account = ''",
    ),
    "payouts_decision": (
        "UPDATE OF payout_id, kind, reason, evidence, attachment_id, written_word, partner_reference, old_recipient, "
        "new_recipient, proposed_by_id, proposed_at OR DELETE",
        "UPDATE OF payout_id, kind, attachment_id, written_word, partner_reference, proposed_by_id, proposed_at "
        "OR DELETE",
        "reason, evidence, old_recipient, new_recipient",
        f"""{IS_ERASED} AND payouts_is_redacted(OLD.reason, NEW.reason)
            AND payouts_is_redacted(OLD.evidence, NEW.evidence)
            AND payouts_is_unnamed(OLD.old_recipient, NEW.old_recipient)
            AND payouts_is_unnamed(OLD.new_recipient, NEW.new_recipient)""",
    ),
    "payouts_posting": (
        "UPDATE OR DELETE",
        "UPDATE OF id, finding_id, kind, amount, day, statement_id, line_number, reverses_id, posted_by, approved_by, "
        "posted_at OR DELETE",
        "reason",
        "payouts_is_redacted(OLD.reason, NEW.reason) AND payouts_finding_may_be_erased(OLD.finding_id)",
    ),
    "payouts_auditentry": (
        "UPDATE OR DELETE",
        "UPDATE OF id, at, actor, action, subject, payout_id OR DELETE",
        "detail",
        f"""payouts_is_redacted(OLD.detail, NEW.detail) AND OLD.action <> 'personal_data.log_redacted' AND (
            {IS_ERASED}
            OR (OLD.payout_id IS NULL AND payouts_may_name_a_person(OLD.action) AND payouts_erasure_is_running()))""",
    ),
}
FUNCTIONS["payouts_finding_may_be_erased(bigint)"] = """EXISTS (
    SELECT FROM payouts_discrepancy WHERE id = $1
        AND (payouts_is_erased(payout_id) OR (payout_id IS NULL AND payouts_erasure_is_running())))"""

IS_PURGED = """NEW.purged AND NOT OLD.purged AND NEW.body = '' AND payouts_replies_may_go(OLD.payout_id)
    AND to_jsonb(NEW) - 'purged' - 'reply_group' - 'body' = to_jsonb(OLD) - 'purged' - 'reply_group' - 'body'"""
CALL_IS_ERASED = f"""{IS_ERASED}
    AND to_jsonb(NEW) = to_jsonb(OLD) || '{{"body": "", "message": "", "reply_group": null, "purged": true}}'"""
ONLY_PURGED = f"""
CREATE OR REPLACE TRIGGER only_purged BEFORE UPDATE ON payouts_call FOR EACH ROW WHEN (NOT ({{}})) {REFUSE}
"""

# Only a finished payout is erased. That is for good, and it never waits to be sent again.
STAYS_ERASED = f"""
CREATE TRIGGER stays_erased AFTER UPDATE ON payouts_payout FOR EACH ROW WHEN (CASE
    WHEN OLD.course ? 'erased_at' THEN NOT NEW.course ? 'erased_at' OR NEW.send_at IS NOT NULL
    ELSE NEW.course ? 'erased_at' AND OLD.state NOT IN ('paid', 'failed', 'cancelled', 'returned') END) {REFUSE}
"""
# Whoever takes words out of the audit log, the log says so.
LOG_REDACTION = """
CREATE FUNCTION payouts_log_redaction() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO payouts_auditentry (at, actor, action, subject, detail)
    SELECT clock_timestamp(),
        coalesce(nullif(current_setting('application_name'), ''), 'Database user ' || session_user),
        'personal_data.log_redacted', 'Audit log',
        'Personal data was taken out of these entries: ' || string_agg(id::text, ', ' ORDER BY id)
    FROM redacted HAVING count(*) > 0;
    RETURN NULL;
END $$;
CREATE TRIGGER log_redaction AFTER UPDATE ON payouts_auditentry REFERENCING NEW TABLE AS redacted
FOR EACH STATEMENT EXECUTE FUNCTION payouts_log_redaction()
"""


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0003_sources"),
        ("payouts", "0034_analyze_as_owner"),
    ]

    operations = [
        migrations.CreateModel(
            name="Erasure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("pseudonym", models.TextField(db_index=True)),
                ("sealed_account", models.TextField()),
                ("asked_by", models.TextField()),
                ("asked_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(default="")),
                ("erased", models.JSONField(default=dict)),
                ("kept", models.JSONField(default=list)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="LegalHold",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("account", models.TextField()),
                ("reason", models.TextField()),
                ("placed_by", models.TextField()),
                ("placed_at", models.DateTimeField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.AlterModelOptions(
            name="payout",
            options={
                "default_permissions": ["view"],
                "permissions": [
                    ("view_account", "Can see whole account numbers and raw replies"),
                    ("view_sla", "Can see the SLA"),
                    ("view_audit", "Can read the audit log"),
                    ("operate", "Can act on payouts, and propose decisions"),
                    ("approve", "Can approve another person's decision"),
                    ("reconcile", "Can import statements, and work on discrepancies"),
                    ("sign_off", "Can sign off a month"),
                    ("write_rules", "Can write a partner's own rules"),
                    ("pause", "Can pause and resume sending"),
                    ("recover", "Can start and end recovery after a restore"),
                    ("test_connection", "Can test the connection to a partner"),
                    ("erase", "Can look up, export and erase a person's data"),
                    ("waive_approval", "Can ask to switch two-person approval off"),
                ],
            },
        ),
        migrations.AddField(
            model_name="installation",
            name="keep_personal_data_days",
            field=models.IntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="proposal",
            name="kind",
            field=models.TextField(
                choices=[
                    ("settings", "Settings"),
                    ("rule", "Rule"),
                    ("source", "Source"),
                    ("ruling_out", "Ruling Out"),
                    ("partner_word", "Partner Word"),
                    ("confirming_key", "Confirming Key"),
                    ("ending_recovery", "Ending Recovery"),
                    ("change", "Change"),
                    ("removal", "Removal"),
                    ("channel", "Channel"),
                    ("api_key", "API key"),
                    ("access", "Access"),
                    ("role", "Role"),
                    ("password", "Password"),
                    ("sign_in_link", "Sign-in link"),
                    ("identity", "Identity"),
                    ("group_mapping", "Group Mapping"),
                    ("two_step", "Two-step sign-in"),
                    ("security", "Security"),
                    ("postings", "Postings"),
                    ("report", "Report"),
                    ("claim", "Claim"),
                    ("replacement", "Replacement"),
                    ("erasure", "Erasure"),
                    ("legal_hold", "Legal Hold"),
                ]
            ),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(condition=models.Q(("control__has_key", "erased_at")), fields=["id"], name="erased"),
        ),
        *(
            migrations.RunSQL(
                [f"CREATE FUNCTION {name} RETURNS boolean LANGUAGE sql STABLE AS $body$ SELECT {body} $body$"],
                f"DROP FUNCTION {name}",
            )
            for name, body in FUNCTIONS.items()
        ),
        *(
            migrations.RunSQL(
                [ONLY_ERASED.format(columns, table, how), APPEND_ONLY.format(refused, table)],
                [
                    APPEND_ONLY.format(was_refused, table),
                    f"DROP TRIGGER only_erased ON {table}",
                    f"DROP TRIGGER only_if_erasing ON {table}",
                ],
            )
            for table, (was_refused, refused, columns, how) in GUARDED.items()
        ),
        migrations.RunSQL(
            [ONLY_PURGED.format(f"({IS_PURGED}) OR ({CALL_IS_ERASED})")], [ONLY_PURGED.format(IS_PURGED)]
        ),
        migrations.RunSQL([STAYS_ERASED], "DROP TRIGGER stays_erased ON payouts_payout"),
        migrations.RunSQL([LOG_REDACTION], "DROP FUNCTION payouts_log_redaction CASCADE"),
    ]
