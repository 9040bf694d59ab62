import uuid

import django.contrib.postgres.indexes
import django.core.validators
import django.db.models.deletion
import django.db.models.functions.datetime
import django.db.models.functions.text
from django.conf import settings
from django.contrib.postgres.operations import TrigramExtension
from django.db import migrations, models

import payouts.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("partners", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        TrigramExtension(),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("prefix", models.CharField(max_length=12)),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("read_only", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("last_used_at", models.DateTimeField(editable=False, null=True)),
                ("revoked_at", models.DateTimeField(editable=False, null=True)),
            ],
            options={
                "verbose_name": "API key",
                "default_permissions": ["view", "add", "change"],
            },
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("sha256", models.TextField()),
                ("content", models.BinaryField()),
                ("purged", models.BooleanField(db_default=False)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "url",
                    models.CharField(
                        help_text="HTTPS, or HTTP on loopback. No redirect is followed.",
                        max_length=500,
                        verbose_name="address",
                    ),
                ),
                ("event_types", models.JSONField()),
                (
                    "max_in_flight",
                    models.PositiveSmallIntegerField(
                        default=100,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000),
                        ],
                        verbose_name="requests at once",
                    ),
                ),
                (
                    "enabled",
                    models.BooleanField(default=True, help_text="While it is off its events wait, and none is lost."),
                ),
                ("encrypted_credentials", models.TextField(editable=False)),
                ("rotated_at", models.DateTimeField(editable=False, null=True)),
                ("changed_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "verbose_name": "webhook endpoint",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Payout",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("reference", models.TextField(db_collation="C")),
                ("amount", payouts.models.fields.AmountField()),
                ("currency", models.TextField()),
                ("recipient", models.JSONField()),
                ("created_at", models.DateTimeField()),
                ("watched", models.BooleanField()),
                ("pinned_partner", models.TextField()),
                ("narration", models.TextField()),
                ("purpose", models.TextField()),
                ("sender", models.JSONField()),
                ("metadata", models.JSONField()),
                ("expires_at", models.DateTimeField(null=True)),
                ("fingerprint", models.TextField()),
                ("version", models.IntegerField()),
                ("event_count", models.IntegerField()),
                ("tries", models.IntegerField()),
                ("feed_position", models.BigIntegerField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("held", "Held"),
                            ("queued", "Queued"),
                            ("sending", "Sending"),
                            ("pending", "Pending"),
                            ("paid", "Paid"),
                            ("returned", "Returned"),
                            ("unsure", "Unsure"),
                            ("dead_letter", "Dead letter"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ]
                    ),
                ),
                ("reason", models.TextField(null=True)),
                (
                    "error_code",
                    models.TextField(
                        choices=[
                            ("transient", "Transient"),
                            ("partner_outage", "Partner outage"),
                            ("timeout", "Timeout"),
                            ("unrecognised", "Unrecognised"),
                            ("rate_limit", "Rate limit"),
                            ("duplicate", "Duplicate"),
                            ("insufficient_funds", "Insufficient funds"),
                            ("invalid_account", "Invalid account"),
                            ("recipient_limit", "Recipient limit"),
                            ("invalid_request", "Invalid request"),
                            ("declined", "Declined"),
                            ("auth", "Auth"),
                            ("fatal", "Fatal"),
                        ],
                        null=True,
                    ),
                ),
                ("reply", models.TextField(null=True)),
                ("resend_with", models.TextField(null=True)),
                ("overdue", models.BooleanField()),
                ("send_at", models.DateTimeField(null=True)),
                ("check_at", models.DateTimeField(null=True)),
                ("check_partner", models.TextField(null=True)),
                ("course", models.JSONField()),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="partners.partner",
                    ),
                ),
            ],
            options={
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
                    ("waive_approval", "Can ask to switch two-person approval off"),
                ],
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Ceiling",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("currency", models.CharField(max_length=3, unique=True)),
                ("amount", payouts.models.fields.AmountField()),
            ],
            options={
                "ordering": ["currency"],
            },
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("service", models.CharField(editable=False, max_length=100)),
                ("encrypted_credentials", models.TextField(editable=False)),
                (
                    "takes",
                    models.CharField(
                        blank=True,
                        choices=[("", "Every alert"), ("page", "Only pages"), ("notify", "All but pages")],
                        default="",
                        max_length=10,
                    ),
                ),
                (
                    "enabled",
                    models.BooleanField(
                        default=True, help_text="It is not told of alerts that come and go while it is off."
                    ),
                ),
            ],
            options={
                "verbose_name": "alert channel",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="ConnectionTest",
            fields=[
                (
                    "partner",
                    models.OneToOneField(
                        db_column="partner",
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="partners.partner",
                    ),
                ),
                ("reference", models.UUIDField()),
                ("requested_at", models.DateTimeField()),
                ("requested_by", models.TextField()),
                ("began_at", models.DateTimeField(null=True)),
                ("give_up_at", models.DateTimeField(null=True)),
                ("credentials", models.JSONField(null=True)),
                ("token", models.JSONField(null=True)),
                ("status_check", models.JSONField(null=True)),
                ("callback", models.JSONField(null=True)),
                ("balances_at", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="DailyTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("currency", models.CharField(max_length=3)),
                ("amount", payouts.models.fields.AmountField()),
                (
                    "key",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="daily_totals",
                        to="payouts.apikey",
                        verbose_name="API key",
                    ),
                ),
            ],
            options={
                "ordering": ["key__name", "currency"],
            },
        ),
        migrations.CreateModel(
            name="FilePart",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "file", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("file", models.UUIDField()),
                ("number", models.IntegerField()),
                ("content", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Gate",
            fields=[
                (
                    "partner",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="gate",
                        serialize=False,
                        to="partners.partner",
                    ),
                ),
                ("holders", models.JSONField(default=dict)),
                ("next_call_at", models.DateTimeField(null=True)),
                ("wait_until", models.DateTimeField(null=True)),
                (
                    "breaker",
                    models.TextField(
                        choices=[("closed", "Closed"), ("open", "Open"), ("trial", "Trial")], default="closed"
                    ),
                ),
                ("run", models.IntegerField(default=0)),
                ("probes", models.IntegerField(default=0)),
                ("probe_at", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("worker", models.TextField(primary_key=True, serialize=False)),
                ("queue", models.TextField()),
                ("at", models.DateTimeField()),
                ("key", models.TextField(default="")),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Purge",
            fields=[
                ("id", models.SmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("due_at", models.DateTimeField()),
                ("payout_id", models.UUIDField(default=uuid.UUID("00000000-0000-0000-0000-000000000000"))),
                ("call_id", models.UUIDField(default=uuid.UUID("00000000-0000-0000-0000-000000000000"))),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Rereading",
            fields=[
                (
                    "partner",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="rereading",
                        serialize=False,
                        to="partners.partner",
                    ),
                ),
                ("rules", models.JSONField()),
                ("since", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("after", models.UUIDField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Sum",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "measure",
                        "span",
                        "partner",
                        "start",
                        "country",
                        "currency",
                        "method",
                        "key",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("measure", models.TextField(db_collation="C")),
                ("span", models.TextField(db_collation="C")),
                ("partner", models.TextField(db_collation="C")),
                ("start", models.DateTimeField()),
                ("country", models.TextField(db_collation="C")),
                ("currency", models.TextField(db_collation="C")),
                ("method", models.TextField(db_collation="C")),
                ("key", models.TextField(db_collation="C")),
                ("total", payouts.models.fields.AmountField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SumsState",
            fields=[
                ("id", models.SmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("zone", models.TextField(default="UTC")),
                ("summed_until", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Uncounted",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("payout_id", models.UUIDField()),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("auth", "Auth"),
                            ("fatal", "Fatal"),
                            ("paid_twice", "Paid twice"),
                            ("paid_late", "Paid late"),
                            ("mismatch", "Mismatch"),
                            ("revived", "Revived"),
                            ("second_transfer", "Second transfer"),
                            ("restored", "Restored"),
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
                        ]
                    ),
                ),
                ("severity", models.TextField(choices=[("page", "Page"), ("notify", "Notify")])),
                ("message", models.TextField()),
                ("opened_at", models.DateTimeField()),
                ("gathering", models.BooleanField(db_default=True)),
                ("cleared_at", models.DateTimeField(db_index=True, null=True)),
                ("finished", models.BooleanField(db_default=False)),
                (
                    "cleared_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="partners.partner",
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Authenticator",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("sealed_secret", models.TextField()),
                ("used_step", models.BigIntegerField()),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="authenticator",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("file", models.UUIDField()),
                ("sha256", models.TextField()),
                ("decimal_mark", models.TextField(default="")),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("reading", "Reading"),
                            ("refused", "Refused"),
                            ("draft", "Preview"),
                            ("storing", "Storing"),
                            ("nothing_new", "Nothing new"),
                            ("held", "Awaits approval"),
                            ("releasing", "Releasing"),
                            ("approved", "Approved"),
                            ("rejecting", "Rejecting"),
                            ("rejected", "Rejected"),
                        ],
                        db_index=True,
                        default="reading",
                    ),
                ),
                ("size", models.IntegerField(default=0)),
                ("done", models.IntegerField(default=0)),
                ("tries", models.IntegerField(default=0)),
                ("problem", models.TextField(default="")),
                ("remarks", models.JSONField(default=list)),
                ("sums", models.JSONField(default=list)),
                ("outcomes", models.JSONField(default=list)),
                ("counted_at", models.DateTimeField(null=True)),
                ("wants_counting", models.BooleanField(db_index=True, default=False)),
                ("uploaded_at", models.DateTimeField()),
                ("answered_by", models.TextField(default="")),
                ("answered_at", models.DateTimeField(null=True)),
                ("rejection", models.TextField(default="")),
                (
                    "uploaded_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Bookmark",
            fields=[
                (
                    "endpoint",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="payouts.endpoint",
                    ),
                ),
                ("cursor", models.TextField()),
                ("holder", models.UUIDField(null=True)),
                ("held_until", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="BulkAction",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("action", models.TextField()),
                ("given", models.JSONField()),
                ("selection", models.TextField()),
                ("size", models.IntegerField()),
                ("included", models.JSONField(default=dict)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("previewing", "Checking each payout"),
                            ("draft", "Preview"),
                            ("proposing", "Proposing"),
                            ("proposed", "Awaits approval"),
                            ("running", "Running"),
                            ("done", "Finished"),
                            ("rejecting", "Rejecting"),
                            ("rejected", "Rejected"),
                        ],
                        db_index=True,
                        default="previewing",
                    ),
                ),
                ("reached", models.IntegerField(default=0)),
                ("proposed_at", models.DateTimeField()),
                ("rejection", models.TextField(default="")),
                (
                    "approved_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "proposed_by",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "rejected_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Case",
            fields=[
                (
                    "payout",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="case",
                        serialize=False,
                        to="payouts.payout",
                    ),
                ),
                ("ticket", models.TextField(db_collation="C", db_index=True, default="")),
                ("chase_on", models.DateField(null=True)),
                ("asked_in", models.TextField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "payout_id", "id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("id", models.UUIDField()),
                ("transfer_number", models.IntegerField()),
                ("kind", models.TextField(choices=[("send", "Send"), ("check", "Check"), ("callback", "Callback")])),
                ("began_at", models.DateTimeField()),
                ("duration_ms", models.IntegerField()),
                (
                    "verdict",
                    models.TextField(
                        choices=[
                            ("never_sent", "Never sent"),
                            ("refused", "Refused"),
                            ("accepted", "Accepted"),
                            ("paid", "Paid"),
                            ("failed", "Failed"),
                            ("returned", "Returned"),
                            ("not_found", "Not found"),
                            ("asked", "Asked"),
                            ("unknown", "Unknown"),
                        ]
                    ),
                ),
                ("code", models.TextField(null=True)),
                ("rule", models.TextField()),
                ("message", models.TextField()),
                ("status", models.SmallIntegerField(null=True)),
                ("body", models.TextField()),
                ("purged", models.BooleanField(db_default=False)),
                ("authenticated", models.BooleanField()),
                ("observation_id", models.TextField(db_collation="C", null=True)),
                ("imported", models.BooleanField()),
                ("timed", models.BooleanField()),
                ("rereads", models.UUIDField(null=True)),
                ("reply_group", models.BigIntegerField(null=True)),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="partners.partner",
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="calls",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="BatchRow",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "batch_id", "place", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("place", models.IntegerField()),
                ("number", models.IntegerField()),
                ("status", models.TextField(choices=[("new", "New"), ("known", "Known"), ("bad", "Bad")])),
                ("cause", models.TextField()),
                ("warning", models.TextField()),
                ("reference", models.TextField()),
                ("amount", payouts.models.fields.AmountField(null=True)),
                ("currency", models.TextField()),
                ("name", models.TextField()),
                ("account", models.TextField()),
                ("partner", models.TextField()),
                ("order", models.TextField()),
                (
                    "batch",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rows",
                        to="payouts.batch",
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="payouts.payout",
                        to_field="reference",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("actor", models.TextField()),
                ("action", models.TextField(db_collation="C")),
                ("subject", models.TextField()),
                ("detail", models.TextField()),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="audit_entries",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="AlertPayout",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("message", models.TextField()),
                ("at", models.DateTimeField()),
                (
                    "alert",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="payouts.alert"
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="CountedAttempt",
            fields=[
                ("payout_id", models.UUIDField()),
                ("at", models.DateTimeField()),
                ("partner", models.TextField(db_collation="C")),
                ("country", models.TextField(db_collation="C")),
                ("currency", models.TextField(db_collation="C")),
                ("method", models.TextField(db_collation="C")),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "payout_id", "id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("id", models.UUIDField()),
                ("code", models.TextField(db_collation="C")),
                ("reply_ms", models.BigIntegerField(null=True)),
                ("imported", models.BooleanField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["partner", "at"], name="attempts_by_time"),
                    models.Index(
                        condition=models.Q(("code", ""), _negated=True),
                        fields=["partner", "code", "at"],
                        name="attempts_by_code",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="CountedTransfer",
            fields=[
                ("payout_id", models.UUIDField()),
                ("at", models.DateTimeField()),
                ("partner", models.TextField(db_collation="C")),
                ("country", models.TextField(db_collation="C")),
                ("currency", models.TextField(db_collation="C")),
                ("method", models.TextField(db_collation="C")),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "payout_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("outcome", models.TextField(db_collation="C")),
                ("amount", payouts.models.fields.AmountField()),
                ("is_owed", models.BooleanField()),
                ("final_ms", models.BigIntegerField(null=True)),
                ("went_unsure", models.BooleanField()),
                ("unsure_ms", models.BigIntegerField(null=True)),
                ("calls", models.JSONField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["partner", "at"], name="transfers_by_time"),
                    models.Index(
                        condition=models.Q(("went_unsure", True)),
                        fields=["partner", "at"],
                        name="transfers_gone_unsure",
                    ),
                    models.Index(
                        condition=models.Q(("outcome", "paid"), _negated=True),
                        fields=["partner", "outcome", "at"],
                        name="transfers_not_paid",
                    ),
                    models.Index(
                        condition=models.Q(("final_ms", None), ("final_ms__gte", 3600000), _connector="OR"),
                        fields=["partner", "at"],
                        include=("payout_id", "currency", "amount", "final_ms", "outcome"),
                        name="slow_transfers",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="DaysOrders",
            fields=[
                (
                    "limit",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="ordered",
                        serialize=False,
                        to="payouts.dailytotal",
                    ),
                ),
                ("day", models.DateField()),
                ("amount", payouts.models.fields.AmountField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("paid", "Paid"),
                            ("not_paid", "Not paid"),
                            ("paid_outside", "Paid outside"),
                            ("correct_recipient", "Correct recipient"),
                        ]
                    ),
                ),
                ("reason", models.TextField()),
                ("evidence", models.TextField()),
                ("written_word", models.BooleanField()),
                ("partner_reference", models.TextField()),
                ("old_recipient", models.JSONField(null=True)),
                ("new_recipient", models.JSONField(null=True)),
                ("proposed_at", models.DateTimeField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("proposed", "Proposed"),
                            ("approved", "Approved"),
                            ("applied", "Applied"),
                            ("rejected", "Rejected"),
                            ("lapsed", "Lapsed"),
                        ],
                        default="proposed",
                    ),
                ),
                ("outcome", models.TextField(default="")),
                (
                    "approved_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "attachment",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="payouts.attachment",
                    ),
                ),
                (
                    "bulk",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to="payouts.bulkaction",
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="decisions", to="payouts.payout"
                    ),
                ),
                (
                    "proposed_by",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="BulkRow",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "bulk_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("reference", models.TextField()),
                ("amount", payouts.models.fields.AmountField(null=True)),
                ("currency", models.TextField()),
                ("action", models.TextField()),
                ("given", models.JSONField()),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("new", "New"),
                            ("included", "Included"),
                            ("left_out", "Left Out"),
                            ("done", "Done"),
                            ("skipped", "Skipped"),
                        ]
                    ),
                ),
                ("quoted", models.TextField()),
                ("warning", models.TextField()),
                ("why", models.TextField()),
                (
                    "bulk",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rows",
                        to="payouts.bulkaction",
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="payouts.payout",
                    ),
                ),
                (
                    "decision",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="payouts.decision",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("is_all_clear", models.BooleanField()),
                ("due_at", models.DateTimeField()),
                ("tries", models.IntegerField(db_default=0)),
                ("error", models.TextField(db_default="")),
                ("sent_at", models.DateTimeField(null=True)),
                (
                    "alert",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="payouts.alert",
                    ),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="payouts.channel"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Discrepancy",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("paid_twice", "Paid twice"),
                            ("paid_but_not_recorded", "Paid but not recorded"),
                            ("missing_at_partner", "Missing at partner"),
                            ("unknown_line", "Unknown line"),
                            ("amount_mismatch", "Amount mismatch"),
                            ("currency_mismatch", "Currency mismatch"),
                            ("account_mismatch", "Account mismatch"),
                            ("returned", "Returned"),
                        ]
                    ),
                ),
                ("transfer_number", models.IntegerField(null=True)),
                ("occurrence", models.IntegerField(db_default=0)),
                ("line_number", models.IntegerField(null=True)),
                ("detail", models.TextField()),
                ("amount", payouts.models.fields.AmountField()),
                ("currency", models.TextField()),
                ("day", models.DateField()),
                ("opened_at", models.DateTimeField()),
                (
                    "outcome",
                    models.TextField(
                        choices=[
                            ("explained", "Explained"),
                            ("recovered", "Recovered"),
                            ("written_off", "Written off"),
                            ("cleared", "Cleared"),
                        ],
                        db_default="",
                    ),
                ),
                ("outcome_amount", payouts.models.fields.AmountField(null=True)),
                ("reason", models.TextField(db_default="")),
                ("decided_by", models.TextField(db_default="")),
                ("approved_by", models.TextField(db_default="")),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="partners.partner",
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="discrepancies",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="DiscrepancyNote",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("author", models.TextField()),
                ("action", models.TextField()),
                ("text", models.TextField()),
                (
                    "discrepancy",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="notes", to="payouts.discrepancy"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "payout_id", "sequence", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("sequence", models.IntegerField()),
                ("feed_position", models.BigIntegerField()),
                ("type", models.TextField()),
                ("at", models.DateTimeField()),
                ("actor", models.TextField()),
                ("note", models.TextField()),
                ("payload", models.JSONField(null=True)),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="FloatHold",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("country", models.TextField()),
                ("currency", models.TextField()),
                ("needed", payouts.models.fields.AmountField()),
                ("balance", payouts.models.fields.AmountField(null=True)),
                ("covered_to", models.UUIDField(null=True)),
                ("check_at", models.DateTimeField()),
                ("is_asked", models.BooleanField(db_default=False)),
                ("topped_up", models.BooleanField(db_default=False)),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="float_holds",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Guess",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(db_index=True)),
                ("source", models.TextField(db_index=True)),
                ("is_stranger", models.BooleanField()),
                ("at", models.DateTimeField(db_index=True)),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Installation",
            fields=[
                ("id", models.SmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("identity", models.UUIDField(default=uuid.uuid4)),
                ("paused", models.BooleanField(default=False)),
                ("paused_reason", models.TextField(default="")),
                ("two_people", models.BooleanField(default=True)),
                ("waiver_reason", models.TextField(default="")),
                ("requires_two_step", models.BooleanField(default=False)),
                ("keep_replies_days", models.IntegerField(default=400, null=True)),
                ("feed_epoch", models.BigIntegerField(default=0)),
                ("sequence_floor", models.IntegerField(default=0)),
                ("database_mark", models.TextField(default="")),
                ("recovery_began_at", models.DateTimeField(null=True)),
                ("recovery_ended_at", models.DateTimeField(null=True)),
                ("recovery_partners", models.JSONField(null=True)),
                ("ruled_out", models.JSONField(default=list)),
                ("swept_to", models.UUIDField(null=True)),
                (
                    "waiver_asked_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Mapping",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("settings", models.JSONField()),
                ("saved_at", models.DateTimeField()),
                ("saved_by", models.TextField()),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mappings",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Outage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("by_breaker", models.BooleanField()),
                ("began_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="outages",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Proposal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.TextField(
                        choices=[("settings", "Settings"), ("rule", "Rule"), ("ruling_out", "Ruling Out")]
                    ),
                ),
                ("partner", models.TextField()),
                ("title", models.TextField()),
                ("changes", models.JSONField()),
                ("sealed_payload", models.TextField()),
                ("reason", models.TextField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("proposed", "Awaiting approval"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="proposed",
                    ),
                ),
                ("proposed_at", models.DateTimeField()),
                ("answered_by", models.TextField(default="")),
                ("answered_at", models.DateTimeField(null=True)),
                ("rejection", models.TextField(default="")),
                (
                    "proposed_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Report",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("title", models.TextField()),
                ("frozen_at", models.DateTimeField()),
                ("frozen_by", models.TextField()),
                ("html", models.TextField()),
                ("files", models.JSONField()),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reports",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SearchTerm",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "term", "payout_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("term", models.TextField(db_collation="C")),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SignOff",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("currency", models.TextField()),
                ("month", models.DateField()),
                ("signed_at", models.DateTimeField()),
                ("signed_by", models.TextField()),
                ("note", models.TextField()),
                ("figures", models.JSONField()),
                ("files", models.JSONField(null=True)),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sign_offs",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Statement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("file", models.UUIDField()),
                ("sha256", models.TextField()),
                ("uploaded_at", models.DateTimeField()),
                ("uploaded_by", models.TextField()),
                ("mapping", models.JSONField(null=True)),
                ("covers_from", models.DateField(null=True)),
                ("covers_to", models.DateField(null=True)),
                ("is_partial", models.BooleanField(default=False)),
                ("is_vouched_for", models.BooleanField(default=False)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("importing", "Importing"),
                            ("needs_mapping", "Needs mapping"),
                            ("held", "Held"),
                            ("refused", "Refused"),
                            ("imported", "Imported"),
                            ("withdrawing", "Withdrawing"),
                            ("withdrawn", "Withdrawn"),
                        ]
                    ),
                ),
                ("counts", models.BooleanField(default=False)),
                ("problem", models.TextField(default="")),
                ("step", models.TextField(default="")),
                ("percent", models.SmallIntegerField(default=0)),
                ("format", models.TextField(default="")),
                ("layout", models.TextField(default="")),
                ("first_day", models.DateField(null=True)),
                ("last_day", models.DateField(null=True)),
                ("remarks", models.JSONField(default=list)),
                ("summary", models.JSONField(default=dict)),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="statements",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Section",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("account", models.TextField()),
                ("currency", models.TextField()),
                ("since", models.DateTimeField(null=True)),
                ("until", models.DateTimeField(null=True)),
                ("opening", payouts.models.fields.AmountField(null=True)),
                ("closing", payouts.models.fields.AmountField(null=True)),
                ("has_payments", models.BooleanField(default=True)),
                ("moved", payouts.models.fields.AmountField()),
                ("moved_by_month", models.JSONField()),
                (
                    "statement",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="sections", to="payouts.statement"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="LineSum",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("month", models.DateField()),
                ("currency", models.TextField()),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("payment", "Payment"),
                            ("reserved", "Reserved"),
                            ("return", "Return"),
                            ("refund", "Refund"),
                            ("credit", "Credit"),
                            ("fee", "Fee"),
                            ("top_up", "Top up"),
                            ("sweep", "Sweep"),
                            ("batch", "Batch"),
                            ("other", "Other"),
                            ("failed", "Failed"),
                            ("pending", "Pending"),
                        ]
                    ),
                ),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("new", "New"),
                            ("matched", "Matched"),
                            ("waiting", "Waiting"),
                            ("differs", "Differs"),
                            ("unknown", "Unknown"),
                            ("recorded", "Recorded"),
                            ("itemised", "Itemised"),
                        ]
                    ),
                ),
                ("count", models.IntegerField()),
                ("amount", payouts.models.fields.AmountField()),
                ("fee", payouts.models.fields.AmountField()),
                (
                    "statement",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="sums", to="payouts.statement"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Line",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "statement_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("row", models.IntegerField()),
                ("day", models.DateField()),
                ("month", models.DateField()),
                ("at", models.DateTimeField(null=True)),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("payment", "Payment"),
                            ("reserved", "Reserved"),
                            ("return", "Return"),
                            ("refund", "Refund"),
                            ("credit", "Credit"),
                            ("fee", "Fee"),
                            ("top_up", "Top up"),
                            ("sweep", "Sweep"),
                            ("batch", "Batch"),
                            ("other", "Other"),
                            ("failed", "Failed"),
                            ("pending", "Pending"),
                        ]
                    ),
                ),
                ("amount", payouts.models.fields.AmountField()),
                ("fee", payouts.models.fields.AmountField()),
                ("currency", models.TextField()),
                ("sent_amount", payouts.models.fields.AmountField(null=True)),
                ("sent_currency", models.TextField(null=True)),
                ("reference", models.TextField(null=True)),
                ("other_reference", models.TextField(null=True)),
                ("partner_reference", models.TextField(null=True)),
                ("linked_reference", models.TextField(null=True)),
                ("account", models.TextField(null=True)),
                ("text", models.TextField(null=True)),
                ("our_account", models.TextField(null=True)),
                ("entry_amount", payouts.models.fields.AmountField(null=True)),
                ("entry_reference", models.TextField(null=True)),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("new", "New"),
                            ("matched", "Matched"),
                            ("waiting", "Waiting"),
                            ("differs", "Differs"),
                            ("unknown", "Unknown"),
                            ("recorded", "Recorded"),
                            ("itemised", "Itemised"),
                        ]
                    ),
                ),
                ("transfer_number", models.IntegerField(null=True)),
                ("is_other_account", models.BooleanField(default=False)),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="statement_lines",
                        to="payouts.payout",
                    ),
                ),
                (
                    "statement",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="lines",
                        to="payouts.statement",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="discrepancy",
            name="statement",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="unknown_lines",
                to="payouts.statement",
            ),
        ),
        migrations.CreateModel(
            name="StoredCallback",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("purpose", models.TextField(db_default="")),
                ("transfer_reference", models.TextField()),
                ("authenticated", models.BooleanField()),
                ("asked_at", models.DateTimeField(null=True)),
                ("received_at", models.DateTimeField()),
                ("body", models.BinaryField()),
                ("apply_at", models.DateTimeField(db_index=True)),
                (
                    "partner",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="partners.partner"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Suggestion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("transfer_number", models.IntegerField()),
                ("is_only", models.BooleanField()),
                (
                    "discrepancy",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="suggestions",
                        to="payouts.discrepancy",
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Transfer",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "payout_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("watched", models.BooleanField()),
                ("reference", models.TextField(db_collation="C")),
                ("short_reference", models.TextField(db_collation="C")),
                ("account", models.TextField()),
                ("provider_code", models.TextField()),
                ("opened_at", models.DateTimeField()),
                ("closed", models.BooleanField()),
                ("failure_code", models.TextField(null=True)),
                ("partner_reference", models.TextField(db_collation="C")),
                ("evidence", models.JSONField()),
                ("milestones", models.JSONField()),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="partners.partner",
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="transfers",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("sequence", models.IntegerField()),
                ("event_id", models.TextField()),
                ("type", models.TextField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("retrying", "Retrying"),
                            ("delivered", "Delivered"),
                            ("stopped", "Stopped"),
                        ],
                        db_default="waiting",
                    ),
                ),
                ("tries", models.IntegerField(db_default=0)),
                ("tried_at", models.DateTimeField(null=True)),
                ("status", models.SmallIntegerField(null=True)),
                ("error", models.TextField(db_default="")),
                ("failing_since", models.DateTimeField(null=True)),
                ("retry_at", models.DateTimeField(null=True)),
                (
                    "endpoint",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="webhooks",
                        to="payouts.endpoint",
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="webhooks",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Balance",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("currency", models.TextField()),
                ("country", models.TextField()),
                ("asked_for", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("due_at", models.DateTimeField()),
                ("asked_at", models.DateTimeField(null=True)),
                ("calling_until", models.DateTimeField(null=True)),
                ("answer_by", models.DateTimeField(null=True)),
                ("amount", payouts.models.fields.AmountField(null=True)),
                ("amount_at", models.DateTimeField(null=True)),
                ("answer", models.JSONField(null=True)),
                ("answer_at", models.DateTimeField(null=True)),
                ("turned_at", models.DateTimeField(null=True)),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="balances",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("partner", "currency", "country"), name="one_balance_per_wallet")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="bulkaction",
            constraint=models.CheckConstraint(
                condition=models.Q(("approved_by", models.F("proposed_by")), _negated=True), name="two_people_in_bulk"
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="assignee",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(
                condition=models.Q(("send_at__isnull", False)), fields=["partner", "send_at", "id"], name="send_lane"
            ),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(
                condition=models.Q(("check_at__isnull", False)), fields=["check_partner", "check_at"], name="check_lane"
            ),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(
                condition=models.Q(("state", "paid"), _negated=True), fields=["state", "id"], name="unpaid_by_state"
            ),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(condition=models.Q(("overdue", True)), fields=["id"], name="overdue"),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(
                condition=models.Q(("reason__in", ["over_ceiling", "over_daily_total"])),
                fields=["id"],
                name="over_a_limit",
            ),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(
                condition=models.Q(("error_code__isnull", False)), fields=["error_code", "id"], name="by_error_code"
            ),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(fields=["partner", "id"], name="by_partner"),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(fields=["watched", "id"], name="by_kind"),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(fields=["partner", "watched", "id"], name="by_partner_and_kind"),
        ),
        migrations.AddIndex(
            model_name="payout",
            index=models.Index(
                condition=models.Q(("state", "unsure"), ("state", "dead_letter"), ("overdue", True), _connector="OR"),
                fields=["id"],
                include=(
                    "state",
                    "overdue",
                    "partner",
                    "error_code",
                    "reason",
                    "reply",
                    "watched",
                    "currency",
                    "amount",
                    "created_at",
                ),
                name="in_the_queues",
            ),
        ),
        migrations.AddConstraint(
            model_name="payout",
            constraint=models.UniqueConstraint(fields=("reference",), name="one_payout_per_reference"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("reply_group__isnull", False)),
                fields=["partner", "reply_group", "payout"],
                include=("began_at",),
                name="unrecognised_by_group",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("reply_group__isnull", False)), fields=["partner", "payout"], name="unrecognised"
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.UniqueConstraint(
                condition=models.Q(("observation_id__isnull", False)),
                fields=("observation_id",),
                name="one_call_per_observation",
            ),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(
                condition=models.Q(("payout__isnull", False)), fields=["payout", "id"], name="audit_by_payout"
            ),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(fields=["action"], name="audit_by_action"),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(fields=["at", "id"], name="audit_by_time"),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=django.contrib.postgres.indexes.GinIndex(
                django.contrib.postgres.indexes.OpClass(
                    django.db.models.functions.text.Lower(
                        django.db.models.functions.text.Concat(
                            "actor",
                            models.Value(" "),
                            "action",
                            models.Value(" "),
                            "subject",
                            models.Value(" "),
                            "detail",
                            output_field=models.TextField(),
                        )
                    ),
                    "gin_trgm_ops",
                ),
                name="audit_text",
            ),
        ),
        migrations.AddIndex(
            model_name="alertpayout",
            index=models.Index(condition=models.Q(("alert", None)), fields=["key", "at"], name="gathered_payouts"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(condition=models.Q(("finished", False)), fields=["id"], name="unfinished_alerts"),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                condition=models.Q(("gathering", True)), fields=("key",), name="one_alert_per_incident"
            ),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                condition=models.Q(("kind", "unrecognised")), fields=("key",), name="one_alert_per_reply_shape"
            ),
        ),
        migrations.AddConstraint(
            model_name="dailytotal",
            constraint=models.UniqueConstraint(fields=("key", "currency"), name="one_daily_total"),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(
                condition=models.Q(("state__in", ["proposed", "approved"])),
                fields=["state", "id"],
                name="open_decisions",
            ),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(condition=models.Q(("bulk", None)), fields=["id"], name="single_decisions"),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(
                condition=models.Q(("partner_reference", ""), _negated=True),
                fields=["partner_reference"],
                name="decision_by_receipt",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(("approved_by", models.F("proposed_by")), _negated=True), name="two_people"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(condition=models.Q(("sent_at", None)), fields=["channel", "due_at"], name="undelivered"),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(fields=("alert", "channel", "is_all_clear"), name="one_delivery"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["feed_position", "payout", "sequence"], name="feed"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("type", "payout.unsure")), fields=["payout", "at"], name="went_unsure"
            ),
        ),
        migrations.AddConstraint(
            model_name="floathold",
            constraint=models.UniqueConstraint(fields=("partner", "country", "currency"), name="one_hold_per_wallet"),
        ),
        migrations.AddIndex(
            model_name="outage",
            index=models.Index(fields=["partner", "began_at"], name="outages_by_time"),
        ),
        migrations.AddIndex(
            model_name="proposal",
            index=models.Index(condition=models.Q(("state", "proposed")), fields=["id"], name="proposals_waiting"),
        ),
        migrations.AddIndex(
            model_name="searchterm",
            index=models.Index(fields=["payout", "term"], name="terms_by_payout"),
        ),
        migrations.AddConstraint(
            model_name="signoff",
            constraint=models.UniqueConstraint(fields=("partner", "currency", "month"), name="one_sign_off"),
        ),
        migrations.AddIndex(
            model_name="line",
            index=models.Index(
                condition=models.Q(("payout__isnull", False)), fields=["payout"], name="lines_by_payout"
            ),
        ),
        migrations.AddIndex(
            model_name="line",
            index=models.Index(
                condition=models.Q(("status", "matched"), _negated=True),
                fields=["status", "statement", "number"],
                name="lines_not_matched",
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("payout__isnull", False)), fields=["payout"], name="discrepancies_by_payout"
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(condition=models.Q(("closed_at", None)), fields=["id"], name="open_discrepancies"),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("closed_at", None), ("outcome__gt", "")), fields=["id"], name="proposed_outcomes"
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                models.Case(models.When(kind="paid_twice", then=0), default=1),
                models.F("id"),
                condition=models.Q(("closed_at", None)),
                name="most_urgent",
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(fields=["partner", "day"], name="discrepancies_by_day"),
        ),
        migrations.AddConstraint(
            model_name="discrepancy",
            constraint=models.UniqueConstraint(
                condition=models.Q(("payout__isnull", False), models.Q(("outcome", "cleared"), _negated=True)),
                fields=("payout", "transfer_number", "kind", "occurrence"),
                name="one_discrepancy",
            ),
        ),
        migrations.AddConstraint(
            model_name="discrepancy",
            constraint=models.UniqueConstraint(
                condition=models.Q(("statement__isnull", False), models.Q(("outcome", "cleared"), _negated=True)),
                fields=("statement", "line_number"),
                name="one_discrepancy_per_line",
            ),
        ),
        migrations.AddConstraint(
            model_name="suggestion",
            constraint=models.UniqueConstraint(
                fields=("discrepancy", "payout", "transfer_number"), name="one_suggestion"
            ),
        ),
        migrations.AddIndex(
            model_name="transfer",
            index=models.Index(
                condition=models.Q(("short_reference", ""), _negated=True),
                fields=["short_reference"],
                name="by_short_reference",
            ),
        ),
        migrations.AddIndex(
            model_name="transfer",
            index=models.Index(
                condition=models.Q(("partner_reference", ""), _negated=True),
                fields=["partner_reference"],
                name="by_receipt",
            ),
        ),
        migrations.AddConstraint(
            model_name="transfer",
            constraint=models.UniqueConstraint(fields=("reference", "partner"), name="one_transfer_per_reference"),
        ),
        migrations.AddConstraint(
            model_name="transfer",
            constraint=models.UniqueConstraint(
                condition=models.Q(("closed", False), ("watched", False)), fields=("payout",), name="one_open_transfer"
            ),
        ),
        migrations.AddIndex(
            model_name="webhook",
            index=models.Index(fields=["endpoint", "id"], name="webhooks_by_endpoint"),
        ),
        migrations.AddIndex(
            model_name="webhook",
            index=models.Index(fields=["endpoint", "state", "id"], name="webhooks_by_state"),
        ),
        migrations.AddIndex(
            model_name="webhook",
            index=models.Index(
                condition=models.Q(("state", "delivered"), _negated=True),
                fields=["state", "id"],
                name="undelivered_webhooks",
            ),
        ),
        migrations.AddIndex(
            model_name="webhook",
            index=models.Index(
                condition=models.Q(("state", "retrying")), fields=["endpoint", "retry_at"], name="retry_lane"
            ),
        ),
        migrations.AddConstraint(
            model_name="webhook",
            constraint=models.UniqueConstraint(fields=("payout", "sequence", "endpoint"), name="one_webhook"),
        ),
    ]
