from pathlib import Path
from string import Template

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from django.db import connection

from partners.partners_file import load_partners
from payouts import clock
from payouts.api.keys import create_key
from payouts.intake.history import import_history
from project.demo.history import history_lines
from project.running.schema import migrate

SIGN_INS = {
    "operator": "operator",
    "approver": "approver",
    "manager": "manager",
    "admin": "administrator",
    "viewer": "viewer",
}


def set_up(sandbox_address: str, password: str) -> str:
    """Returns an API key. The last demo's data goes, since the sandbox that knew its transfers is gone too."""
    with connection.cursor() as cursor:
        cursor.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    migrate()
    hashed = make_password(password)
    for name, role in SIGN_INS.items():
        is_admin = role == "administrator"
        user = User.objects.create(username=name, password=hashed, is_staff=is_admin, is_superuser=is_admin)
        user.groups.add(Group.objects.get(name=role))
    load_partners(Template(Path(__file__).with_name("partners.toml").read_text()).substitute(sandbox=sandbox_address))
    if problems := import_history(list(history_lines(clock.now()))).problems:
        raise RuntimeError(problems)
    return create_key("demo")
