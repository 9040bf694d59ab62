from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0029_loaded_history"),
    ]

    operations = [
        migrations.AddField(
            model_name="claim",
            name="sending_by",
            field=models.TextField(default=""),
        ),
        migrations.AddIndex(
            model_name="statementline",
            index=models.Index(
                condition=models.Q(
                    ("payout", None),
                    ("status__in", ["recorded", "unknown"]),
                    models.Q(("amount__gt", 0), ("fee__lt", 0), _connector="OR"),
                    models.Q(("kind__in", ["failed", "pending", "no_status"]), _negated=True),
                ),
                fields=["statement", "day"],
                name="credits",
            ),
        ),
    ]
