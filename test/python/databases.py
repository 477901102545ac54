"""SQLite, DuckDB and PostgreSQL behind one interface, each in a session whose settings are far from the defaults."""

import contextlib
import datetime
import decimal
import os
import pathlib
import pwd
import signal
import sqlite3
import subprocess
import tempfile
import time

import duckdb
import psycopg
import pyarrow as pa

TABLE = 'o\'dd "table"; --'
ERRORS = (sqlite3.Error, duckdb.Error, psycopg.Error)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    """Holds one table. A subclass has a `connection`, and can `insert`."""

    def load(self, table, types=None):
        """Replaces the table. `types` declares some columns, by name; the others follow their Arrow types."""
        columns = [f"{quoted(f.name)} {(types or {}).get(f.name) or self.declared(f.type)}" for f in table.schema]
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(TABLE)}")
        self.connection.execute(f"CREATE TABLE {quoted(TABLE)} ({', '.join(columns)})")
        self.insert(table)

    def select(self, sql):
        """The names and the rows that a query gives, with -1 for NULL."""
        cursor = self.connection.execute(sql)
        names = [column[0] for column in cursor.description]
        return names, [[-1 if cell is None else cell for cell in row] for row in cursor.fetchall()]


class SQLite(Database):
    def __init__(self, encoding="UTF-8"):
        self.connection = sqlite3.connect(":memory:")
        self.connection.execute(f"PRAGMA encoding = '{encoding}'")

    def declared(self, _):
        return ""

    def insert(self, table):
        def stored(cell):
            if isinstance(cell, decimal.Decimal):
                return float(cell)
            return str(cell) if isinstance(cell, datetime.date | datetime.time | datetime.timedelta) else cell

        rows = [[stored(cell) for cell in row.values()] for row in table.to_pylist()]
        self.connection.executemany(f"INSERT INTO {quoted(TABLE)} VALUES ({', '.join('?' * table.num_columns)})", rows)


class DuckDB(Database):
    def __init__(self):
        self.connection = duckdb.connect()
        self.connection.execute("SET TimeZone = 'America/New_York'; SET default_collation = 'nocase'")

    def declared(self, arrow_type):
        return self.connection.from_arrow(pa.table({"x": pa.array([], arrow_type)})).types[0]

    def insert(self, table):
        self.connection.from_arrow(table).insert_into(quoted(TABLE))


class PostgreSQL(Database):
    def __init__(self, folder, name="postgres"):
        settings = (
            "TimeZone=America/New_York DateStyle=German IntervalStyle=sql_standard extra_float_digits=0 "
            "standard_conforming_strings=off client_encoding=UTF8"
        )
        options = " ".join(f"-c {setting}" for setting in settings.split())
        self.connection = psycopg.connect(host=str(folder), user="test", dbname=name, autocommit=True, options=options)

    def declared(self, arrow_type):
        if pa.types.is_timestamp(arrow_type):
            return "timestamptz" if arrow_type.tz else "timestamp"
        starts = {"bool": "boolean", "int": "bigint", "uint": "numeric", "decimal": "numeric", "float": "real"}
        starts |= {"double": "float8", "string": "text", "date": "date", "time": "time", "duration": "interval"}
        return next(name for start, name in starts.items() if str(arrow_type).startswith(start))

    def insert(self, table):
        with self.connection.cursor().copy(f"COPY {quoted(TABLE)} FROM STDIN") as copy:
            for row in table.to_pylist():
                copy.write_row(list(row.values()))


@contextlib.contextmanager
def postgresql_server():
    """Runs the server that is installed in QUANTBIN_POSTGRESQL, on a Unix socket alone. Gives the socket's folder."""
    programs = pathlib.Path(os.environ["QUANTBIN_POSTGRESQL"], "bin")
    with tempfile.TemporaryDirectory() as name:
        folder, user = pathlib.Path(name), {}
        if os.geteuid() == 0:
            # The server refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)

        options = ["--username=test", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", "-D", "data", *options], cwd=folder, check=True, **user)
        # As a child, rather than by pg_ctl, so that it ends with the tests' process group.
        options = ["-k", folder, "-c", "listen_addresses=", "-c", "fsync=off"]
        with subprocess.Popen([programs / "postgres", "-D", "data", *options], cwd=folder, **user) as server:
            try:
                while subprocess.run(
                    [programs / "pg_isready", "-q", "-h", folder, "-U", "test", "-d", "postgres"]
                ).returncode:
                    assert server.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.05)
                yield folder
            finally:
                server.send_signal(signal.SIGQUIT)
