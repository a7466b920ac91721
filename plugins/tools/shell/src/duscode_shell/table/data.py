"""Database clients and the tools that migrate."""

from duscode.programs import Program as P

_POSTGRES = {"host": "-h --host", "database": "-d --dbname", "text": "-p -U -v -P -F --port --username --set"}
_MYSQL = {"host": "-h --host", "database": "-D --database", "text": "-u -P -p? --user --port"}
_DRY = {"harmless": "--dry-run --sql --plan --check --list --pretend --create-only"}

# fmt: off
ROWS = (
    P("psql|pgcli|usql", "database", "database text*",
      _POSTGRES | {"sql": "-c --command", "sql-file": "-f --file", "write": "-o --output"}),
    P("pg_dump|pg_dumpall|createdb|pg_isready", "database", "database*", _POSTGRES | {"write": "-f --file"}),
    P("dropdb|dropuser|pg_restore|mongorestore|mysqlimport|pg_resetwal", "database destroy_data", "path*", _POSTGRES,
      {"harmless": "-l --list"}),
    P("mysql|mariadb|mycli", "database", "database*", _MYSQL | {"sql": "-e --execute"}),
    P("mysqldump|mysqladmin", "database", "database*", _MYSQL, words={"destroy_data": "drop shutdown"}),
    P("sqlite|duckdb|litecli", "database long-options", "path sql*",
      {"sql": "-cmd -c -s", "sql-file": "-init", "text": "-separator -nullvalue -newline"}),
    P("sqlcmd|clickhouse-client|cqlsh|snowsql|cypher-shell|influx", "database", "sql*",
      {"sql": "-Q -q -e --query --execute", "sql-file": "-i -f", "host": "-S -h --host", "text": "-U -P -u -p -d"}),
    P("clickhouse|cockroach|trino|presto|spark-sql|hive|beeline|ysqlsh|mysqlsh|sqlplus|snow|dolt", "database", "text*",
      {"sql": "-q -e --query --execute", "sql-file": "-f --file", "host": "--host"}),
    P("turso|pscale|neon|neonctl", "network database", "sql*",
      words={"deploy": "create destroy delete drop reset restore promote deploy"}),
    P("mongo|mongosh|mongodump", "database", "database sql-file*",
      {"sql": "--eval", "sql-file": "-f --file", "host": "--host", "text": "-u -p --port"}),
    P("redis-cli|valkey-cli", "database", "sql*", {"host": "-h -u", "text": "-p -n -a --pattern"}),
    P("bq", "network deploy", "text*", words={"harmless": "ls show head"}),
    P("bq query", "network database", "sql*"),

    P("prisma", "", "text*", {"path": "--schema"}),
    P("prisma migrate", "migrate", "text*", flags=_DRY, words={"harmless": "status diff"}),
    P("prisma db", "", "text*", words={"migrate": "push seed", "unseen_sql": "execute"}),
    P("manage.py|django-admin|django", "", "path*", flags=_DRY,
      words={"migrate": "migrate migrate_schemas flush reset_db", "deploy": "deploy", "harmless": "*"}),
    P("manage.py|django-admin|django dbshell", "database", "sql*"),
    P("alembic|aerich|yoyo", "", "text*", {"path": "-c --config", "text": "-m -x -n"}, _DRY,
      {"migrate": "upgrade downgrade stamp apply rollback", "harmless": "*"}),
    P("flask", "", "text*", {"text": "--app -A"}),
    P("flask db", "", "text*", {"text": "-m"}, _DRY, {"migrate": "upgrade downgrade stamp"}),
    P("rails|rake", "assigns", "task path*", flags=_DRY,
      words={"harmless": "db:migrate:status generate g test", "migrate": "db:migrate* db:seed* db:prepare db:drop* "
             "db:reset db:rollback db:setup db:schema:load db:truncate_all"}),
    P("artisan|console", "", "text*", flags=_DRY,
      words={"harmless": "migrate:status make:* test",
             "migrate": "migrate migrate:* db:wipe db:seed doctrine:migrations:migrate doctrine:*:drop "
                        "doctrine:schema:update"}),
    P("knex|sequelize|sequelize-cli|typeorm*|mikro-orm|drizzle-kit|dbmate|goose|migrate|node-pg-migrate|db-migrate"
      "|migrate-mongo|flyway|liquibase|sqitch|diesel|sqlx|atlas|sea-orm-cli|phinx|hasura", "", "text*", flags=_DRY,
      words={"harmless": "status create new add generate* *:generate *:create *:make *:status *:list *:show diff info "
                         "validate lint hash list",
             "migrate": "up down up-* down-* redo reset drop* push clean repair update* rollback* deploy revert run "
                        "apply force setup migrate:* migration:* db:migrate* db:drop db:seed* "
                        "seed:run schema:* push:*"}),
    P("drizzle-kit|dbmate|flyway|phinx migrate", "migrate", "text*"),
    P("cargo sqlx", "", "text*", words={"migrate": "run revert drop reset setup"}),
    P("supabase", "network", "text*", flags=_DRY,
      words={"migrate": "push reset up down repair", "deploy": "deploy delete set create",
             "harmless": "new list diff"}),
)
# fmt: on
