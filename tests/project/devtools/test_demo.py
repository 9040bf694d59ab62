import pytest
from django.core.management import CommandError, call_command


@pytest.mark.parametrize(("folder", "database"), [("real", ""), ("demo", "postgres://127.0.0.1/real")])
def test_the_demo_refuses_a_database_that_is_not_its_own(monkeypatch, tmp_path, folder, database):
    monkeypatch.setenv("PAYOUTDESK_HOME", str(tmp_path / folder))
    monkeypatch.setenv("DATABASE_URL", database)
    with pytest.raises(CommandError, match="empties its database"):
        call_command("demo", "--port=0")
