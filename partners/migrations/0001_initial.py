import datetime

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models

import partners.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Partner",
            fields=[
                (
                    "slug",
                    models.SlugField(
                        help_text="Its name in the API and in its callback address, such as acme-zm. It never changes.",
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "name",
                    models.CharField(blank=True, help_text="Shown on screens. Empty shows the slug.", max_length=100),
                ),
                ("adapter", models.CharField(choices=partners.models.adapter_choices, max_length=50)),
                (
                    "base_url",
                    models.CharField(
                        blank=True, help_text="HTTPS, or HTTP on loopback.", max_length=200, verbose_name="base URL"
                    ),
                ),
                ("encrypted_credentials", models.TextField(blank=True, editable=False)),
                ("options", models.JSONField(blank=True, default=dict)),
                (
                    "tokens_from",
                    models.CharField(
                        blank=True,
                        choices=[("desk", "Payout Desk"), ("sender", "Your own sender")],
                        help_text="Empty: your sender if there is no route, or once it supplies one. Otherwise us.",
                        max_length=10,
                        verbose_name="who fetches access tokens",
                    ),
                ),
                (
                    "paused",
                    models.BooleanField(default=False, help_text="Nothing is sent while it is paused. Checks go on."),
                ),
                ("paused_reason", models.CharField(blank=True, max_length=300)),
                (
                    "timeout_seconds",
                    models.FloatField(
                        blank=True,
                        help_text="How long to wait for a reply.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0.1),
                            django.core.validators.MaxValueValidator(120),
                        ],
                    ),
                ),
                (
                    "max_in_flight",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Calls at once, across all workers.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                    ),
                ),
                (
                    "max_per_second",
                    models.FloatField(
                        blank=True,
                        help_text="Calls a second, across all workers.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0.001),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                    ),
                ),
                (
                    "max_attempts",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Sends of one payout before it is given up.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                    ),
                ),
                (
                    "rate_limit_wait_seconds",
                    models.FloatField(
                        blank=True,
                        help_text="How long to wait after a rate limit that names no time.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0.1),
                            django.core.validators.MaxValueValidator(3600),
                        ],
                    ),
                ),
                (
                    "check_after_seconds",
                    models.JSONField(
                        blank=True,
                        help_text="The wait before each check, such as 5, 30, 120. The last repeats for ever.",
                        null=True,
                    ),
                ),
                (
                    "resend_after_seconds",
                    models.FloatField(
                        blank=True,
                        help_text="How long after a send in doubt “not found” allows it to be sent again.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                    ),
                ),
                (
                    "not_found_final_seconds",
                    models.FloatField(
                        blank=True,
                        help_text="When “not found” becomes final. Set it only to what the vendor documents.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                    ),
                ),
                (
                    "overdue_after_seconds",
                    models.FloatField(
                        blank=True,
                        help_text="How long a payout may stay queued, pending or unsure before a person is called.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                    ),
                ),
                (
                    "float_warning_seconds",
                    models.FloatField(
                        blank=True,
                        help_text="Alert when a balance will last less than this. 0 alerts only of a shortfall.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                    ),
                ),
                (
                    "statement_lag_seconds",
                    models.FloatField(
                        blank=True,
                        help_text="How long a payment may take to show on a statement, before it is called missing.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                    ),
                ),
                (
                    "statement_time_zone",
                    models.CharField(
                        blank=True,
                        help_text="Of its statements' times, such as Africa/Nairobi. Empty takes the installation's.",
                        max_length=60,
                        validators=[partners.models.known_zone],
                    ),
                ),
                (
                    "sla_target_percent",
                    models.FloatField(
                        blank=True,
                        help_text="Of attempts, free of the partner's own faults.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                            partners.models.no_fraction,
                        ],
                        verbose_name="fault-free target (%)",
                    ),
                ),
                (
                    "sla_paid_percent",
                    models.FloatField(
                        blank=True,
                        help_text="Of transfers, paid within the time below.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                            partners.models.no_fraction,
                        ],
                        verbose_name="paid-in-time target (%)",
                    ),
                ),
                (
                    "sla_paid_within_minutes",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="From the first send until we hear that it is paid.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(43200),
                        ],
                        verbose_name="paid within (minutes)",
                    ),
                ),
                ("changed_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "ordering": ["slug"],
            },
        ),
        migrations.CreateModel(
            name="OwnRule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveSmallIntegerField()),
                ("kind", models.TextField()),
                ("statuses", models.TextField()),
                ("equals", models.JSONField()),
                ("contains", models.JSONField()),
                ("text", models.TextField()),
                ("verdict", models.TextField()),
                ("code", models.TextField(null=True)),
                ("delay_seconds", models.FloatField(null=True)),
                ("read_twice", models.BooleanField()),
                ("note", models.TextField()),
                (
                    "partner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="rules", to="partners.partner"
                    ),
                ),
            ],
            options={
                "ordering": ["position", "id"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="MaintenanceWindow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "day",
                    models.DateField(
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(2000, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2999, 1, 1)),
                        ]
                    ),
                ),
                ("time", models.TimeField()),
                (
                    "minutes",
                    models.PositiveIntegerField(
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(10080),
                        ]
                    ),
                ),
                (
                    "repeats",
                    models.PositiveSmallIntegerField(choices=[(0, "Never"), (1, "Daily"), (7, "Weekly")], default=0),
                ),
                (
                    "last_day",
                    models.DateField(blank=True, help_text="For one that repeats. Empty is for ever.", null=True),
                ),
                ("note", models.CharField(blank=True, max_length=200)),
                (
                    "partner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="maintenance_windows",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "ordering": ["day", "time"],
            },
        ),
        migrations.CreateModel(
            name="AccessToken",
            fields=[
                ("key", models.TextField(primary_key=True, serialize=False)),
                ("sealed", models.TextField(default="")),
                ("got_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("good_until", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("renewing_until", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "supplied_for",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="partners.partner"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Route",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("country", models.CharField(help_text="ISO 3166, such as ZM.", max_length=2)),
                ("currency", models.CharField(help_text="ISO 4217, such as ZMW.", max_length=3)),
                (
                    "method",
                    models.CharField(
                        choices=[("mobile_money", "Mobile Money"), ("bank", "Bank")],
                        default="mobile_money",
                        max_length=20,
                    ),
                ),
                (
                    "provider",
                    models.CharField(
                        blank=True,
                        help_text="The network or bank, as callers name it, such as mtn. Empty takes any.",
                        max_length=50,
                    ),
                ),
                (
                    "provider_code",
                    models.CharField(
                        blank=True,
                        help_text="The vendor's code for that network or bank. Empty passes the caller's name on.",
                        max_length=50,
                    ),
                ),
                (
                    "priority",
                    models.PositiveSmallIntegerField(default=1, help_text="Lowest first; the others are fallbacks."),
                ),
                (
                    "requires",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="What a payout must have: any of purpose, narration, sender.KEY, recipient.details.KEY.",
                    ),
                ),
                (
                    "partner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="routes", to="partners.partner"
                    ),
                ),
            ],
            options={
                "ordering": ["priority", "partner_id", "-provider"],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("partner", "country", "currency", "method", "provider"), name="one_route_per_corridor"
                    )
                ],
            },
        ),
    ]
