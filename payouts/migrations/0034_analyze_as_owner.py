"""Lets a user that owns no table renew a table's statistics, which PostgreSQL allows only its owner."""

from django.db import migrations

ANALYZE = """
CREATE FUNCTION payouts_analyze(relation regclass, columns text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND pg_get_userbyid(relowner) = current_user) THEN
        RETURN;
    END IF;
    EXECUTE format(
        'ANALYZE (SKIP_LOCKED) %s %s', relation,
        (SELECT '(' || string_agg(quote_ident(name), ', ') || ')' FROM unnest(columns) AS name));
END $$
"""


class Migration(migrations.Migration):
    dependencies = [("payouts", "0033_unsigned_callbacks")]
    operations = [migrations.RunSQL([ANALYZE], "DROP FUNCTION payouts_analyze")]
