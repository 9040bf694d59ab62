from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0038_suspected_holds"),
    ]

    operations = [
        migrations.AddField(
            model_name="statementline",
            name="is_marked_return",
            field=models.BooleanField(null=True),
        ),
    ]
