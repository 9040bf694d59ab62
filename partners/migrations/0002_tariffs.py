import datetime

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="CreditTier",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "target",
                    models.CharField(
                        choices=[("fault_free", "Fault-free"), ("paid_in_time", "Paid in time")],
                        default="fault_free",
                        max_length=20,
                    ),
                ),
                (
                    "below",
                    models.DecimalField(
                        decimal_places=6,
                        help_text="The level, such as 99.5. A month exactly at it earns nothing.",
                        max_digits=9,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="below (%)",
                    ),
                ),
                (
                    "percent",
                    models.DecimalField(
                        decimal_places=6,
                        help_text="Of one target's levels, only the largest credit counts.",
                        max_digits=9,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="credit (% of fees)",
                    ),
                ),
                (
                    "partner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="credit_tiers", to="partners.partner"
                    ),
                ),
            ],
            options={
                "ordering": ["target", "-below"],
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("partner", "target", "below"), name="one_credit_a_level")
                ],
            },
        ),
        migrations.CreateModel(
            name="Tariff",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("currency", models.CharField(max_length=3)),
                (
                    "since",
                    models.DateField(
                        help_text="Its first day. It lasts until a later tariff for the same payouts begins.",
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1990, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2999, 1, 1)),
                        ],
                        verbose_name="from",
                    ),
                ),
                ("country", models.CharField(blank=True, max_length=2)),
                (
                    "method",
                    models.CharField(
                        blank=True, choices=[("mobile_money", "Mobile Money"), ("bank", "Bank")], max_length=20
                    ),
                ),
                (
                    "provider",
                    models.CharField(
                        blank=True,
                        help_text="As payouts name it, such as mtn. Empty is any network.",
                        max_length=50,
                        verbose_name="network",
                    ),
                ),
                (
                    "percent",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Of the payout's amount. Type 1 for 1%.",
                        max_digits=9,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="percent",
                    ),
                ),
                (
                    "fixed",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=16,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="fixed fee",
                    ),
                ),
                (
                    "minimum",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=16,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="minimum fee",
                    ),
                ),
                (
                    "maximum",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=16,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="maximum fee",
                    ),
                ),
                (
                    "tax_percent",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Added to the fee, after the minimum and maximum.",
                        max_digits=9,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="tax (%)",
                    ),
                ),
                ("bands", models.JSONField(blank=True, default=list)),
                (
                    "charged_on_failure",
                    models.BooleanField(default=False, verbose_name="also charged when a payout fails or is returned"),
                ),
                (
                    "partner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tariffs", to="partners.partner"
                    ),
                ),
            ],
            options={
                "ordering": ["currency", "country", "method", "provider", "since"],
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("partner", "currency", "country", "method", "provider", "since"),
                        name="one_tariff_a_day",
                    )
                ],
            },
        ),
    ]
