from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate


class PayoutsConfig(AppConfig):
    name = "payouts"

    def ready(self) -> None:
        from partners.repointing import repointing
        from payouts import clock, directory, roles, store

        connection_created.connect(clock.align)
        connection_created.connect(store.limit_idle_transactions)
        post_migrate.connect(roles.create_roles, sender=self)
        post_migrate.connect(directory.create_installation, sender=self)
        repointing.connect(directory.object_to_repointing)
