from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0002_tariffs"),
        ("payouts", "0033_certificate_alerts"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("outcome", "cleared"), _negated=True),
                fields=["partner", "day"],
                name="uncleared_by_day",
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("outcome", "cleared")), fields=["closed_at", "opened_at"], name="cleared_by_time"
            ),
        ),
    ]
