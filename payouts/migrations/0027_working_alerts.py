import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import partners.models


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("payouts", "0026_networks_in_the_sums"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="AlertNote",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("author", models.TextField()),
                ("action", models.TextField()),
                ("text", models.TextField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="HandoverVisit",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("at", models.DateTimeField()),
                ("since", models.DateTimeField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.RemoveConstraint(
            model_name="alertdelivery",
            name="one_delivery",
        ),
        migrations.AddField(
            model_name="alert",
            name="acknowledged_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="alert",
            name="acknowledged_by",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="alert",
            name="acknowledged_extent",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="alert",
            name="level",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="alert",
            name="owner",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="alert",
            name="subject",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="alertdelivery",
            name="covers_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="alertdelivery",
            name="day",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="alertdelivery",
            name="news",
            field=models.TextField(
                choices=[
                    ("opened", "Opened"),
                    ("reminder", "Reminder"),
                    ("acknowledged", "Acknowledged"),
                    ("again", "Again"),
                    ("cleared", "Cleared"),
                    ("digest", "Digest"),
                ],
                db_default="opened",
            ),
        ),
        migrations.AddField(
            model_name="alertdelivery",
            name="text",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="channel",
            name="digest_hour",
            field=models.PositiveSmallIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="channel",
            name="digest_zone",
            field=models.CharField(blank=True, default="", max_length=64, validators=[partners.models.known_zone]),
        ),
        migrations.AddField(
            model_name="channel",
            name="kinds",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(), blank=True, default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="channel",
            name="partners",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(), blank=True, default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="channel",
            name="remind_minutes",
            field=models.PositiveSmallIntegerField(blank=True, null=True),
        ),
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.TextField(),
        ),
        migrations.AlterField(
            model_name="alert",
            name="opened_at",
            field=models.DateTimeField(db_index=True),
        ),
        migrations.AlterField(
            model_name="alertdelivery",
            name="alert",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="payouts.alert"
            ),
        ),
        migrations.AlterField(
            model_name="channel",
            name="takes",
            field=models.CharField(
                blank=True,
                choices=[
                    ("", "Urgent alerts and warnings"),
                    ("page", "Only urgent alerts"),
                    ("notify", "Only warnings"),
                    ("none", "No alerts"),
                ],
                default="",
                max_length=10,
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
                    ("channel", "Channel"),
                    ("api_key", "API key"),
                    ("access", "Access"),
                    ("role", "Role"),
                    ("password", "Password"),
                    ("two_step", "Two-step sign-in"),
                    ("security", "Security"),
                    ("postings", "Postings"),
                    ("report", "Report"),
                    ("claim", "Claim"),
                    ("replacement", "Replacement"),
                ]
            ),
        ),
        migrations.RunSQL("UPDATE payouts_delivery SET news = 'cleared' WHERE is_all_clear", migrations.RunSQL.noop),
        migrations.RemoveField(
            model_name="alertdelivery",
            name="is_all_clear",
        ),
        migrations.AddConstraint(
            model_name="alertdelivery",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("news__in", ["opened", "cleared"]),
                    models.Q(("news", "reminder"), ("sent_at", None)),
                    _connector="OR",
                ),
                fields=("alert", "channel", "news"),
                name="one_delivery_of_news",
            ),
        ),
        migrations.AddConstraint(
            model_name="alertdelivery",
            constraint=models.UniqueConstraint(fields=("channel", "day"), name="one_digest_a_day"),
        ),
        migrations.AddField(
            model_name="alertnote",
            name="alert",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="notes", to="payouts.alert"
            ),
        ),
    ]
