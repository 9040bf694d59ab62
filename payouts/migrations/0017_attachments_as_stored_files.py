"""An attachment's bytes become the stored file of the same id, and the database guards them there."""

from django.db import migrations

COPY_IN_PARTS = """
INSERT INTO payouts_filepart (file, number, content)
SELECT id, number, substr(content, number * 8388608 + 1, 8388608)
FROM payouts_attachment, generate_series(0, octet_length(content) / 8388608) AS number WHERE NOT purged
"""
ONLY_PURGED = """
CREATE TRIGGER only_purged BEFORE UPDATE ON payouts_attachment FOR EACH ROW WHEN (NOT (
    NEW.purged AND NOT OLD.purged AND payouts_file_may_go(OLD.id)
    AND to_jsonb(NEW) - 'purged' = to_jsonb(OLD) - 'purged'
)) EXECUTE FUNCTION payouts_refuse()
"""
# Parts are written before their attachment's row, and deleted after it is marked as purged. No part is ever updated.
GUARD_PARTS = [
    """
    CREATE FUNCTION payouts_is_evidence(uuid) RETURNS boolean LANGUAGE sql STABLE AS $$
        SELECT EXISTS (SELECT FROM payouts_attachment WHERE id = $1 AND NOT purged)
    $$
    """,
    "CREATE TRIGGER evidence_is_kept BEFORE DELETE ON payouts_filepart FOR EACH ROW "
    "WHEN (payouts_is_evidence(OLD.file)) EXECUTE FUNCTION payouts_refuse()",
    "CREATE TRIGGER evidence_is_complete BEFORE INSERT ON payouts_filepart FOR EACH ROW "
    "WHEN (payouts_is_evidence(NEW.file)) EXECUTE FUNCTION payouts_refuse()",
    "CREATE TRIGGER never_emptied BEFORE TRUNCATE ON payouts_filepart EXECUTE FUNCTION payouts_refuse()",
]


class Migration(migrations.Migration):
    dependencies = [("payouts", "0016_plain_names")]

    operations = [
        migrations.RunSQL(
            [
                COPY_IN_PARTS,
                "DROP TRIGGER only_purged ON payouts_attachment",
                "UPDATE payouts_attachment SET content = ''",  # a dropped column's bytes would stay on the disk
            ]
        ),
        migrations.RemoveField(model_name="attachment", name="content"),
        migrations.RunSQL([ONLY_PURGED, *GUARD_PARTS]),
    ]
