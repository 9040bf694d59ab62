from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in
from django.core.signals import request_started
from django.db import connection
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate


class PayoutsConfig(AppConfig):
    name = "payouts"

    def ready(self) -> None:
        from partners.repointing import repointing
        from payouts.base import clock
        from payouts.store import db, registry
        from payouts.user_admin import sessions

        connection_created.connect(clock.align)
        request_started.connect(clock.align)
        connection_created.connect(db.set_up_session)
        user_logged_in.connect(sessions.note_start)
        post_migrate.connect(_fill_tables, sender=self)
        repointing.connect(registry.object_to_repointing)


def _fill_tables(**_: object) -> None:
    from payouts import roles
    from payouts.store import registry

    if "payouts_roledefaults" in connection.introspection.table_names():  # not after migrating back
        roles.create_roles()
        registry.create_installation()
