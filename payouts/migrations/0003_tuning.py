from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("payouts", "0002_guards")]

    operations = [
        # Without these, a filter whose parts are each common, but never together, is planned as a scan of every payout.
        migrations.RunSQL(
            [
                "CREATE STATISTICS payouts_filters (mcv) ON partner, watched, state, error_code FROM payouts_payout",
                "ALTER STATISTICS payouts_filters SET STATISTICS 500",
            ],
            "DROP STATISTICS payouts_filters",
        ),
        # PostgreSQL's own compression would take longer than the rest of a large import.
        migrations.RunSQL("ALTER TABLE payouts_filepart ALTER content SET STORAGE EXTERNAL", migrations.RunSQL.noop),
    ]
