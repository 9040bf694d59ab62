from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0031_single_sign_on"),
    ]

    operations = [
        migrations.AddField(
            model_name="batch",
            name="compared_with",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="batch",
            name="given",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="batch",
            name="label",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="batch",
            name="label_key",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="batchrow",
            name="payee_id",
            field=models.TextField(db_default="", default=""),
        ),
    ]
