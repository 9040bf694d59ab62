from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0035_replacements"),
    ]

    operations = [
        migrations.AddField(
            model_name="statementline",
            name="is_marked_return",
            field=models.BooleanField(null=True),
        ),
    ]
