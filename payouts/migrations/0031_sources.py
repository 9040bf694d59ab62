import django.db.models.deletion
from django.db import migrations, models

START_LOGGING = """
CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON partners_source FOR EACH ROW
EXECUTE FUNCTION payouts_log_change('source', $sql$concat_ws(' ', $1 ->> 'partner_id', $1 ->> 'url')$sql$)
"""


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0003_sources"),
        ("payouts", "0030_long_sheets_and_credits"),
    ]

    operations = [
        migrations.CreateModel(
            name="SourceStatus",
            fields=[
                (
                    "source",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="status",
                        serialize=False,
                        to="partners.source",
                    ),
                ),
                ("due_at", models.DateTimeField()),
                ("began_at", models.DateTimeField(null=True)),
                ("worked_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(default="")),
                ("alert_at", models.DateTimeField(null=True)),
                ("statement_at", models.DateTimeField(null=True)),
                ("passed_over", models.JSONField(default=list)),
                ("test_requested_at", models.DateTimeField(null=True)),
                ("test_requested_by", models.TextField(default="")),
                ("test", models.JSONField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="statement",
            name="archive",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="statement",
            name="is_fetched",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.TextField(
                choices=[
                    ("auth", "Auth"),
                    ("fatal", "Fatal"),
                    ("paid_twice", "Paid twice"),
                    ("paid_late", "Paid late"),
                    ("mismatch", "Mismatch"),
                    ("revived", "Revived"),
                    ("second_transfer", "Second transfer"),
                    ("restored", "Restored"),
                    ("other_account", "Other account"),
                    ("stuck_search", "Stuck search"),
                    ("insufficient_funds", "Insufficient funds"),
                    ("low_float", "Low float"),
                    ("unread_balance", "Unread balance"),
                    ("overdue", "Overdue"),
                    ("returned", "Returned"),
                    ("unrecognised", "Unrecognised"),
                    ("fast_burn", "Fast burn"),
                    ("slow_burn", "Slow burn"),
                    ("webhooks_failing", "Webhooks failing"),
                    ("source_failing", "Source failing"),
                    ("late_statement", "Late statement"),
                ]
            ),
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
                    ("api_key", "API key"),
                    ("access", "Access"),
                    ("role", "Role"),
                    ("password", "Password"),
                    ("two_step", "Two-step sign-in"),
                    ("security", "Security"),
                    ("postings", "Postings"),
                    ("claim", "Claim"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="SourceFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("place", models.TextField()),
                ("version", models.TextField()),
                ("name", models.TextField()),
                ("seen_at", models.DateTimeField()),
                ("taken_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(default="")),
                ("statements", models.JSONField(default=list)),
                (
                    "source",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="files",
                        to="partners.source",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("source", "place"), name="one_file_per_place")],
            },
        ),
        migrations.RunSQL([START_LOGGING], "DROP TRIGGER log_change ON partners_source"),
    ]
