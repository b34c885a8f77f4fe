"""The journal's tables, and the migrations to its first two formats."""

import sqlalchemy as sa

metadata = sa.MetaData()
# SQLite numbers rows only in a column of exactly this type.
_serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")

runs = sa.Table(
    "wf_runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("pipeline", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("preview", sa.Boolean, nullable=False),
    sa.Column("started", sa.Double, nullable=False, index=True),
    sa.Column("duration_s", sa.Double, nullable=False),
    sa.Column("record", sa.Text, nullable=False),
)

legs = sa.Table(
    "wf_legs",
    metadata,
    sa.Column("dagster_run_id", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False, index=True),
    sa.Column("ended", sa.Double),
)

tokens = sa.Table(
    "wf_tokens",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("token", sa.Text, nullable=False),
)

steps = sa.Table(
    "wf_steps",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("record", sa.Text, nullable=False),
)

events = sa.Table(
    "wf_events",
    metadata,
    sa.Column("id", _serial, primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False, index=True),
    sa.Column("event", sa.Text, nullable=False),
)

budgets = sa.Table(
    "wf_budgets",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("tokens", sa.BigInteger, nullable=False),
    sa.Column("usd", sa.Double, nullable=False),
)

ledger = sa.Table(
    "wf_ledger",
    metadata,
    sa.Column("day", sa.Text, primary_key=True),
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("input_tokens", sa.BigInteger, nullable=False),
    sa.Column("output_tokens", sa.BigInteger, nullable=False),
    sa.Column("unpriced_calls", sa.BigInteger, nullable=False),
    sa.Column("cost_usd", sa.Double, nullable=False),
)

attempts = sa.Table(
    "wf_attempts",
    metadata,
    sa.Column("id", _serial, primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("step", sa.Text, nullable=False),
    sa.Column("item", sa.Integer),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("duration_s", sa.Double, nullable=False),
    sa.Column("question", sa.Text),
    sa.Column("sample", sa.Integer, nullable=False),
    sa.Column("source", sa.BigInteger),
    sa.Column("failure", sa.Text),
    sa.Column("calls", sa.Integer, nullable=False),
    sa.Column("input_tokens", sa.BigInteger, nullable=False),
    sa.Column("output_tokens", sa.BigInteger, nullable=False),
    sa.Column("cost_usd", sa.Double),
    sa.Column("cached_tokens", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("resent", sa.Integer, nullable=False, server_default="0"),
    sa.Column("turn", sa.Integer),
    sa.Column("row_id", sa.Text),
    sa.Column("inner_items", sa.Text),
    sa.Column("place", sa.Text),
    sa.Column("model", sa.Text),
    # The wide columns come last, so that SQLite need not read them to reach the others.
    sa.Column("answer", sa.Text),
    sa.Column("detail", sa.Text),
    # `--from` and reuse compare ids, so an id that `wf clean` freed must not come back.
    sqlite_autoincrement=True,
)

step_ids = sa.Table(
    "wf_step_ids",
    metadata,
    sa.Column("id", _serial, primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("step", sa.Text, nullable=False),
    sa.UniqueConstraint("run_id", "step"),
)

outcomes = sa.Table(
    "wf_outcomes",
    metadata,
    sa.Column("step", sa.BigInteger, primary_key=True),
    sa.Column("place", sa.LargeBinary, primary_key=True),
    sa.Column("item", sa.Integer),
    sa.Column("inner_items", sa.Text),
    sa.Column("leg", sa.Integer, nullable=False),
    sa.Column("state", sa.SmallInteger, nullable=False),
    sa.Column("digest", sa.BigInteger),
    sa.Column("source", sa.BigInteger),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("is_reused", sa.SmallInteger, nullable=False),
    sa.Column("checks", sa.BigInteger),
    sa.Column("is_given", sa.SmallInteger, nullable=False),
    sa.Column("answer", sa.Text),
    sqlite_with_rowid=False,
)

own_changes = sa.Table(
    "wf_own_changes",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("reading", sa.Text, primary_key=True),
    sa.Column("as_read", sa.Text, nullable=False),
    sa.Column("as_left", sa.Text, nullable=False),
)


def create_tables(connection: sa.Connection) -> None:
    metadata.create_all(connection)
    # As an sa.Index with `postgresql_where`, it would make every command import that dialect.
    connection.exec_driver_sql(
        f"CREATE INDEX IF NOT EXISTS wf_attempts_of_question ON {attempts.name} (question) WHERE question IS NOT NULL"
    )


def add_missing_columns(connection: sa.Connection) -> None:
    present = {column["name"] for column in sa.inspect(connection).get_columns(attempts.name)}
    for column in attempts.columns:
        if column.name not in present:
            definition = sa.schema.CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {attempts.name} ADD COLUMN {definition}")


def add_calls_and_places(connection: sa.Connection) -> None:
    add_missing_columns(connection)
    connection.exec_driver_sql("DROP INDEX IF EXISTS wf_attempts_of_step")
    connection.exec_driver_sql(f"CREATE INDEX wf_attempts_of_item ON {attempts.name} (run_id, step, item)")
    # Format 1 took a reply for whole that a filter had cut, if the server added its reason.
    was_cut = attempts.c.detail.contains('"finish_reason":"content_filter', autoescape=True)
    connection.execute(attempts.update().where(attempts.c.failure.is_(None), was_cut).values(question=None))
