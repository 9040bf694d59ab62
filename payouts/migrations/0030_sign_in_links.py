import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("payouts", "0029_facets_views_and_cancelling"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="RoleDescription",
            fields=[
                (
                    "role",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="written",
                        serialize=False,
                        to="auth.group",
                    ),
                ),
                ("text", models.TextField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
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
                    ("two_step", "Two-step sign-in"),
                    ("security", "Security"),
                    ("postings", "Postings"),
                    ("report", "Report"),
                    ("claim", "Claim"),
                    ("replacement", "Replacement"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="sign_in_link",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("digest", models.TextField(unique=True)),
                ("password_digest", models.TextField()),
                ("expires_at", models.DateTimeField()),
                (
                    "made_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
    ]
