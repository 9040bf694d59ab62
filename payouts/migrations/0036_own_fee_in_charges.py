from decimal import Decimal

import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0035_replacements"),
    ]

    operations = [
        migrations.AddField(
            model_name="ledgersettings",
            name="fee_percent",
            field=models.DecimalField(
                decimal_places=2,
                default=Decimal("0"),
                help_text="If your charges include your fee, give the largest. A charge may exceed its payout by that.",
                max_digits=4,
                validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(50)],
                verbose_name="Your fee in a charge, in per cent",
            ),
        ),
    ]
