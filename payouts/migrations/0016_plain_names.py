"""New names in Python only. Every table and column keeps its own, so no SQL runs."""

from django.db import migrations, models
from django.db.migrations.state import ProjectState

RENAMED = {
    "Gate": "PartnerThrottle",
    "Guess": "LoginAttempt",
    "Witness": "CanaryCheck",
    "Line": "StatementLine",
    "Section": "StatementSection",
    "Mapping": "SavedMapping",
    "Sum": "SlaSum",
    "SumsState": "SlaSumsState",
    "Report": "SlaReport",
    "Uncounted": "UncountedPayout",
    "Bookmark": "EndpointCursor",
    "Departure": "PermissionLoss",
    "Case": "PayoutCase",
    "Suggestion": "MatchSuggestion",
    "Delivery": "AlertDelivery",
    "Purge": "PurgeProgress",
    "DaysOrders": "DailyTotalUsage",
}


class StateOnly(migrations.SeparateDatabaseAndState):
    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        vars(state).pop("apps", None)  # the models are then built again once, and not after each step
        super().state_forwards(app_label, state)


class Migration(migrations.Migration):
    dependencies = [("payouts", "0015_proposed_matches")]

    operations = [
        StateOnly(
            state_operations=[
                *(migrations.AlterModelTable(old, f"payouts_{old.lower()}") for old in RENAMED),
                *(migrations.RenameModel(old, new) for old, new in RENAMED.items()),
                migrations.AlterModelOptions("SlaReport", {"default_permissions": (), "verbose_name": "report"}),
                migrations.AlterField(
                    "PartnerThrottle",
                    "partner",
                    models.OneToOneField(
                        "partners.partner", models.CASCADE, primary_key=True, related_name="throttle", serialize=False
                    ),
                ),
                migrations.RemoveIndex("Payout", "start_checks"),
                migrations.RenameField("Payout", "course", "control"),
                migrations.AlterField("Payout", "control", models.JSONField(db_column="course")),
                migrations.AddIndex(
                    "Payout",
                    models.Index(
                        condition=models.Q(control__has_key="start_check"),
                        fields=["check_partner"],
                        name="start_checks",
                    ),
                ),
            ]
        )
    ]
