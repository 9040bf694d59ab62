from typing import Any

from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import transaction

from payouts.user_admin import identities, links, security
from project.signin import throttling, two_step

ACTOR = "payoutdesk resetsignin"


class Command(BaseCommand):
    help = "Lifts sign-in throttling for everyone, for when no administrator can get in to do it."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--two-step", metavar="USER", dest="name", help="also reset this user's two-step sign-in")
        parser.add_argument(
            "--password",
            metavar="USER",
            help="also switch passwords on, disconnect this user from single sign-on, and print their sign-in link",
        )

    @transaction.atomic
    def handle(self, *args: Any, name: str | None, password: str | None, **options: Any) -> None:
        without_phone, without_password = _user_named(name, "--two-step"), _user_named(password, "--password")
        if without_password:
            if not without_password.is_active:
                raise CommandError(f"--password: {password} is deactivated. Name another user, or run createsuperuser.")
            security.allow_passwords(command=ACTOR)
            identities.disconnect(without_password, actor=ACTOR)
            link = links.issue(without_password, actor=ACTOR)
            self.stdout.write(f"Passwords are switched on. {password} chooses a new one at\n{link.address}")
        if without_phone:
            two_step.switch_off(without_phone, actor=ACTOR)
            self.stdout.write(f"{name} can set up two-step sign-in afresh.")
        throttling.lift(ACTOR)
        self.stdout.write("Everyone can try again now.")


def _user_named(name: str | None, option: str) -> User | None:
    user = User.objects.filter(username=name).first()
    if name is not None and user is None:
        raise CommandError(f"{option}: There is no user named {name}.")
    return user
