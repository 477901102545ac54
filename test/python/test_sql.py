"""The SQL export, run by real databases. The right bins are those of `cuts.transform`."""

import contextlib
import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from databases import ERRORS, TABLE, DuckDB, PostgreSQL, SQLite, postgresql_server

import quantbin as qb


@pytest.fixture(scope="module")
def server():
    with postgresql_server() as folder:
        with PostgreSQL(folder).connection as connection:
            connection.execute("CREATE EXTENSION citext")
            connection.execute("CREATE COLLATION loose (provider=icu, locale='und-u-ks-level1', deterministic=false)")
            connection.execute("CREATE DATABASE windows ENCODING WIN1252 TEMPLATE template0")
        yield folder


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request):
    opened = {
        "sqlite": SQLite,
        "sqlite-utf16": lambda: SQLite("UTF-16le"),
        "duckdb": DuckDB,
        "postgresql": lambda: PostgreSQL(request.getfixturevalue("server")),
        "postgresql-win1252": lambda: PostgreSQL(request.getfixturevalue("server"), "windows"),
    }[request.param]()
    with contextlib.closing(opened.connection):
        yield opened


def on(*names):
    return pytest.mark.parametrize("database", names, indirect=True)


def check(database, cuts, table, types=None, stored=None):
    """The database gives the table's bins. It holds `stored`, if that is another form of the same values."""
    database.load((table if stored is None else stored).append_column("row", [np.arange(len(table))]), types)
    (*names, _), rows = database.select(cuts.to_sql(TABLE, keep=["row"]) + 'ORDER BY t."row"')
    assert names == table.column_names
    wrong = np.array(rows)[:, :-1] != cuts.transform(table)
    assert {name: table[name].filter(at)[0] for name, at in zip(names, wrong.T, strict=True) if at.any()} == {}


def column(values, arrow_type=None):
    return pa.table({"x": pa.array(values, arrow_type)})


def beside(values):
    """The floats, and their neighbours."""
    with np.errstate(over="ignore"):
        return np.concatenate([values, np.nextafter(values, -np.inf), np.nextafter(values, np.inf)])


def awkward(seed, rows=3000):
    random = np.random.default_rng(seed)

    def spiked(values, *spikes):
        values = values.copy()
        for spike in spikes:
            values[random.random(rows) < 0.1] = spike
        return pa.array(values, mask=random.random(rows) < 0.05)

    days = np.datetime64("2020-01-01") + random.integers(0, 900, rows)
    moments = np.datetime64("2020-01-01", "us") + random.integers(0, 10**13, rows) // 10 ** random.integers(0, 7, rows)
    words = np.array(["it's", '"q"', "back\\slash", "%", "", "naïve", "NULL", "n/k", "a\nb", f"new {seed}"], object)
    return pa.table(
        {
            'say "x"': spiked(random.normal(size=rows), 0, np.nan, np.inf, -np.inf, -9, 0.1),
            "select": spiked(random.lognormal(0, 30, rows).clip(0, 1e38).astype(np.float32), 0.1, 0, np.nan, np.inf),
            "it's": spiked(random.integers(-(2**63), 2**63, rows), 999, -9),
            "*/ few\n/* --\\": spiked(random.integers(0, 9, rows) / 10),
            "flag": spiked(random.random(rows) < 0.5),
            "code": spiked(random.geometric(0.2, rows)),
            "zone": spiked(random.integers(0, 5, rows) + seed),
            "word": spiked(random.choice(words, rows)),
            "pooled": spiked(random.choice(words, rows)),
            "day": spiked(days, days.min()),
            "far": spiked(days, np.datetime64("9999-12-31"), np.datetime64("0001-01-01")),
            "moment": spiked(moments, np.datetime64("2020-02-01"), np.datetime64("2020-03-01T12:00")),
            "forever": spiked(moments, np.datetime64("9999-12-31T23:59:59.999999")),
            "weekday": spiked(days[random.integers(0, 7, rows)]),
            "clock": pa.array(random.integers(0, 86_400, rows).astype(np.int32)).cast(pa.time32("s")),
            "fine clock": spiked(random.integers(0, 86_400 * 10**6, rows), 0, 36 * 10**9).cast(pa.time64("us")),
            "empty": pa.nulls(rows, pa.float64()),
        }
    )


@pytest.mark.parametrize("max_error", [0.125, 0.45])
def test_a_database_gives_our_bins_for_old_and_new_rows(database, max_error):
    columns = {
        "select": {"special": [0.1]},
        "it's": {"special": [999], "max_bin": 9},
        "code": {"max_categories": 4, "missing": [2]},
        "pooled": {"max_categories": 3, "missing": ["n/k"]},
    }
    old = awkward(1, 9000)
    categorical = ["code", "zone", "weekday"]
    cuts = qb.quantize(old, max_bin=40, max_error=max_error, columns=columns, categorical=categorical, missing=-9).cuts
    check(database, cuts, pa.concat_tables([old, awkward(2)]))


def test_the_tool_writes_sql_for_a_file_with_its_kept_columns(database, tool, tmp_path, table):
    table = table.assign(id=np.arange(len(table)))
    table.to_csv(tmp_path / "t.csv", index=False)
    tool("quantize", "t.csv", "--label", "y", "--keep", "id", "--max-bin", "1000", "-o", "t.qbin")
    tool("export", "t.qbin", "--to", "sql", "--table", TABLE, "-o", "t.sql")
    database.load(pa.table(table), {"region": "text"})
    _, rows = database.select((tmp_path / "t.sql").read_text() + "ORDER BY t.id")
    assert rows == np.column_stack([qb.open(tmp_path / "t.qbin").bins(), table.id]).tolist()


# Times


@pytest.mark.parametrize("zone", ["America/New_York", None])
@pytest.mark.parametrize("day", ["2024-03-09", "2024-11-02"])
def test_hours_keep_their_bins_across_a_change_of_the_sessions_clocks(database, day, zone):
    table = column(np.datetime64(day, "us") + np.arange(72) * np.timedelta64(1, "h"), pa.timestamp("us", zone))
    cuts = qb.quantize(table).cuts
    assert cuts.transform(table).ravel().tolist() == list(range(72))
    check(database, cuts, table)


def test_a_date_is_its_midnight_in_utc_and_a_cut_may_be_finer_than_the_column(database):
    start = np.datetime64("1969-12-20", "ns")
    offsets = np.array([-1, 0, 1, 499, 501, 999, 1000, 6 * 10**8, 5 * 3600 * 10**9], "m8[ns]")
    cuts = qb.quantize(column((start + np.arange(25)[:, None] * np.timedelta64(1, "D") + offsets).ravel())).cuts
    for unit in ("D", "s", "ms", "us"):
        midnights = (start + np.arange(25) * np.timedelta64(1, "D")).astype(f"M8[{unit}]")
        check(database, cuts, column(np.concatenate([midnights - 1, midnights, midnights + 1])))


@on("sqlite", "duckdb")
@pytest.mark.parametrize("zone", ["America/New_York", None])
def test_nanoseconds_count_where_a_database_has_them(database, zone):
    table = column(1_700_000_000 * 10**9 + np.arange(-1500, 1500), pa.timestamp("ns", zone))
    types = {"x": "TIMESTAMPTZ_NS"} if zone and isinstance(database, DuckDB) else None
    check(database, qb.quantize(table).cuts, table, types)


@on("sqlite")
def test_sqlite_reads_each_iso_spelling_of_a_time(database):
    texts = ["2024-01-02", "2024-01-02 05:00", "2024-01-02T05:00:00", "2024-01-02 05:00:00.000", "2024-01-02 05:00Z"]
    texts += ["2024-01-02T05:00:00.5Z", "2024-01-02 05:00:00.51", "2024-01-02 10:30+05:30", "2024-01-02 05:00:00.9999"]
    texts += ["2024-01-01 23:59:59.9999-05:00", "2024-01-02 06:00:00.500+01:00", "2024-01-02 05:00:01+00:00"]
    table = column(pd.to_datetime(texts, format="ISO8601", utc=True))
    check(database, qb.quantize(table).cuts, table, {"x": "DATETIME"}, column(texts))
    texts = ["00:00", "05:00", "05:00:00", "05:00:00.000", "05:00:00.50", "05:00:10", "10:00", "09:59:59.999"]
    table = column([datetime.time.fromisoformat(text) for text in texts])
    check(database, qb.quantize(table).cuts, table, stored=column(texts))


@on("duckdb", "postgresql")
def test_a_duration_is_an_interval(database):
    lengths = np.random.default_rng(1).integers(-(10**17), 10**17, 200) // 10 ** (np.arange(200) % 17)
    cuts = qb.quantize(column(lengths, pa.duration("ns"))).cuts
    table = column(np.concatenate([lengths // 1000, lengths // 1000 + 1]), pa.duration("us"))
    check(database, cuts, table)


def test_a_time_beyond_the_year_9999_is_refused():
    with pytest.raises(qb.DataError, match='"x" has a bin at .* beyond the times'):
        qb.quantize(column(np.array(["2020-01-01", "12000-01-01"], "M8[s]"))).cuts.to_sql(TABLE)


# Numbers


@pytest.mark.parametrize("trained", [np.float32, np.float64])
def test_a_decimal_has_one_bin_in_every_type(database, trained):
    texts = ["0.1", "0.2", "0.3", "0.7", "0.9", "123456789.10"]
    cuts = qb.quantize(column(np.array(texts, trained))).cuts
    for values in (np.array(texts, np.float32), np.array(texts, np.float64), list(map(decimal.Decimal, texts))):
        if isinstance(database, SQLite) and isinstance(values[0], np.float32):
            continue  # It has no such type.
        database.load(column(values))
        assert database.select(cuts.to_sql(TABLE))[1] == [[0], [1], [2], [3], [4], [5]]


@pytest.mark.parametrize("trained", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("kind", ["numeric", "categorical"])
def test_numbers_of_every_type_at_and_beside_the_cuts(database, trained, kind):
    random = np.random.default_rng(3)
    values = (random.normal(size=120) * 10.0 ** random.integers(-2, 18, 120)).round(3 * (kind == "numeric"))
    values = np.concatenate([values, [0, 7, 2**24, 2**24 + 1, 2**53, 2**53 + 2]]).astype(trained)
    own = {"special": [7], "missing": [-9, 99_999_999]}
    if kind == "numeric" and trained != np.int64:
        own = {"special": [0.7, 7], "missing": [-9, 0.1, 99_999_999]}
    categorical = ["x"] if kind == "categorical" else None
    cuts = qb.quantize(column(values), columns={"x": own}, categorical=categorical).cuts
    values = np.concatenate([values.astype(np.float64), own["special"], own["missing"]])
    floats = beside(np.append(values, [np.inf, -np.inf, np.nan]).astype(np.float32))
    halfway = (floats.astype(np.float64) + np.nextafter(floats, np.float32(0))) / 2
    check(database, cuts, column(beside(np.concatenate([values, floats, halfway]))))
    check(database, cuts, column((values.astype(np.int64)[:, None] + np.arange(-2, 3)).ravel()))
    if not isinstance(database, SQLite):  # It has neither of these types.
        check(database, cuts, column(floats))
        decimals = column([decimal.Decimal(f"{value:.18f}") for value in values], pa.decimal128(38, 18))
        check(database, cuts, column([float(cell) for cell in decimals["x"].to_pylist()]), stored=decimals)


@on("duckdb", "postgresql")
def test_integers_keep_all_their_digits(database):
    table = column(np.array([start + at for start in (2**53, 2**63 - 3, 2**64 - 7) for at in range(6)], np.uint64))
    for categorical in (None, ["x"]):
        cuts = qb.quantize(table, categorical=categorical).cuts
        check(database, cuts, table)
        check(database, cuts, table, {"x": "numeric(20, 0)"})


def test_literals_are_read_exactly_at_every_size(database):
    values = np.random.default_rng(4).integers(0, 2**64, 30_000 if isinstance(database, SQLite) else 1000, np.uint64)
    values = values.view(np.float64)[np.isfinite(values.view(np.float64))]
    values = np.append(values, [5e-324, -5e-324, 1e-310, np.finfo(float).max, np.finfo(float).min, np.inf, -np.inf])
    for part in np.array_split(values, len(values) // 1000):
        check(database, qb.quantize(column(part), max_bin=4096).cuts, column(beside(part)))


def test_a_flag_may_be_a_boolean_or_any_number(database):
    cuts = qb.quantize(column([True, False]), missing=-9).cuts
    for values in (
        [True, False, None],
        [0, 1, 2, -9],
        beside(np.array([0, 1, np.nan])),
        [np.inf],
        beside(np.ones(1, "f")),
    ):
        check(database, cuts, column(values))


# Text

WORDS = ["a", "A", "á", "a ", " a", "B", "b", "ab", "AB", "a-b", "€", "œ", "ÿ", "_", "10", "9", "", "true", "%", "*/"]
WORDS += ["\\", "\\'; --", "a\\", "/b", "\\/b/s", "\\n", "\\x41", "'", "''", '"', "$1", "?", "a\u00a0b", "/*"]


@pytest.mark.parametrize(
    ("database", "declared"),
    [
        ("sqlite", "TEXT COLLATE NOCASE"),
        ("sqlite", "TEXT COLLATE RTRIM"),
        ("sqlite-utf16", "TEXT"),
        ("duckdb", "TEXT"),
        ("duckdb", "TEXT COLLATE NOCASE.NOACCENT"),
        ("duckdb", "TEXT COLLATE de"),
        ("postgresql", 'text COLLATE "en-x-icu"'),
        ("postgresql", "varchar COLLATE loose"),
        ("postgresql", "citext"),
        ("postgresql-win1252", "text"),
    ],
    indirect=["database"],
)
def test_text_is_compared_by_its_bytes(database, declared):
    for known in (WORDS, WORDS[::2], WORDS[:1], ["€" * n for n in range(9)] + ["ÿ" * n for n in range(1, 9)]):
        check(database, qb.quantize(column(known)).cuts, column([*WORDS, *known, None]), {"x": declared})


def test_ordered_categories_keep_their_bins(database):
    levels = pa.DictionaryArray.from_arrays([0, 1, 2], ["low", "mid", "high"], ordered=True)
    cuts = qb.quantize(pa.table({"x": levels})).cuts
    assert cuts["x"].values == ["low", "mid", "high"]
    check(database, cuts, column(["high", "low", "mid", "other", None]))


@on("postgresql")
@pytest.mark.parametrize("width", [0, 4])
def test_a_padded_column_matches_categories_with_or_without_the_padding(database, width):
    words = ["a", "ab", "abcd", "", "n/k"]
    table = column([word.ljust(width) for word in words])
    trained = pa.concat_tables([table, table, column(["a ", "stray "])])
    own = {"missing": ["n/k".ljust(width)], "max_categories": 5}
    check(database, qb.quantize(trained, columns={"x": own}).cuts, table, {"x": "char(4)"}, column(words))


# Size


@pytest.mark.parametrize("kind", ["numbers", "words", "times"])
def test_the_deepest_query_leaves_room_for_one_around_it(database, kind):
    values = np.arange(65_536 if isinstance(database, SQLite) and kind == "numbers" else 2100) * 1001
    words = [f"é\\{value} " for value in values]
    table = column({"numbers": values / 10, "words": words, "times": values.astype("M8[ms]")}[kind])
    cuts = qb.quantize(table, max_bin=len(values), max_error=0).cuts
    database.load(table[::97])
    _, rows = database.select(f"WITH bins AS (SELECT * FROM ({cuts.to_sql(TABLE)}) AS b) SELECT * FROM bins")
    assert rows == cuts.transform(table[::97]).tolist()


@on("sqlite")
def test_a_rows_cost_grows_with_the_logarithm_of_its_bins(database):
    def instructions(bins):
        counted = []
        sql = qb.quantize(table, max_bin=bins).cuts.to_sql(TABLE)
        database.connection.set_progress_handler(lambda: counted.append(1), 100)
        database.select(sql)
        return len(counted)

    table = column(np.arange(4096))
    database.load(table)
    assert instructions(1024) < 3 * instructions(32)


# Refusals

DAYS = [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)]
CLOCKS = [datetime.time(1), datetime.time(2)]
LENGTHS = [datetime.timedelta(1), datetime.timedelta(2)]


@pytest.mark.parametrize(
    ("trained", "held", "in_sqlite"),
    [
        ([1.5, 2.5], ["none"], "column x holds text: none"),
        ([1.5, 2.5], DAYS, "holds text: 2024"),
        ([True, False], ["maybe"], "holds text"),
        (DAYS, [1_704_067_200], "ISO 8601 date: 1704067200"),
        (DAYS, [2_460_310.5], "ISO 8601"),
        (DAYS, ["01/02/2024"], "ISO 8601"),
        (DAYS, ["2024-01-01 5pm"], "ISO 8601"),
        (CLOCKS, [3600], "time of day"),
        (CLOCKS, ["01:00:00+02:00"], "time of day"),
        (CLOCKS, DAYS, "time of day"),
        (LENGTHS, [86_400], "must be an interval"),
    ],
)
def test_a_column_of_another_kind_is_an_error(database, trained, held, in_sqlite):
    database.load(column(held))
    with pytest.raises(ERRORS, match=in_sqlite if isinstance(database, SQLite) else None):
        database.select(qb.quantize(column(trained)).cuts.to_sql(TABLE))


def test_a_column_that_the_table_lacks_is_an_error_and_not_a_string(database):
    database.load(column([1]))
    with pytest.raises(ERRORS, match="gone"):
        database.select(qb.quantize(pa.table({"gone": [1, 2]})).cuts.to_sql(TABLE))


def test_what_sql_cannot_hold_is_refused():
    with pytest.raises(qb.DataError, match="null character"):
        qb.quantize(column(["a\0b"])).cuts.to_sql(TABLE)
    with pytest.raises(qb.DataError, match='"x" and "X" differ only in case'):
        qb.quantize(pa.table({"x": [1], "X": [2]})).cuts.to_sql(TABLE)
    with pytest.raises(qb.DataError, match='"x" and "X" differ only in case'):
        qb.quantize(column([1])).cuts.to_sql(TABLE, keep=["X"])
