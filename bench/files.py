"""Times `quantbin quantize` on files: beside one Polars read, and at ten times each of four sizes.

Usage: python bench/files.py path/to/quantbin. It needs NumPy and Polars, and 2 GB in the temporary folder.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

POLARS_READ = """
import sys, time, polars
start = time.perf_counter()
path = sys.argv[1]
polars.read_parquet(path) if path.endswith("parquet") else polars.read_csv(path, try_parse_dates=True)
print(time.perf_counter() - start)
"""

SIZES = {
    "rows": ("200k-rows.csv", "mixed.csv"),
    "columns": ("2000-columns.csv", "20000-columns.csv"),
    "files": ("20-files", "200-files"),
    "distinct strings": ("100000-strings.csv", "1000000-strings.csv"),
}


def write_tables(folder: Path) -> None:
    # Imported here, in a process of its own, because a child's peak memory starts from its parent's.
    import numpy as np
    import polars as pl

    random = np.random.default_rng(1)
    rows = 2_000_000
    columns = [pl.Series(random.normal(size=rows).round(6)) for _ in range(16)]
    columns += [
        pl.Series(np.where(random.random(rows) < 0.1, np.nan, random.lognormal(3, 1, rows).round(2)), nan_to_null=True)
        for _ in range(8)
    ]
    columns += [pl.Series(random.integers(0, top, rows)) for top in (2, 5, 12, 100, 365, 1000, 10_000, 100_000, 10**9)]
    columns += ["town " + pl.Series(random.integers(0, top, rows)).cast(pl.String) for top in (3, 10, 50, 200, 5000)]
    columns += [pl.Series(random.random(rows) < 0.3), pl.Series(random.integers(18_000, 20_000, rows)).cast(pl.Date)]
    mixed = pl.DataFrame({f"c{position}": column for position, column in enumerate(columns)})
    mixed.write_csv(folder / "mixed.csv")
    mixed.write_parquet(folder / "mixed.parquet")
    mixed.head(rows // 10).write_csv(folder / "200k-rows.csv")
    for width in (2000, 20_000):
        pl.DataFrame(random.normal(size=(1000, width)).round(4)).write_csv(folder / f"{width}-columns.csv")
    for files in (20, 200):
        (folder / f"{files}-files").mkdir()
        for part in range(files):
            mixed.slice(part * 5000, 5000).write_parquet(folder / f"{files}-files" / f"{part}.parquet")
    for strings in (100_000, 1_000_000):
        urls = "https://example.org/items/" + pl.Series(random.permutation(2 * strings) // 2).cast(pl.String)
        pl.DataFrame({"url": urls}).write_csv(folder / f"{strings}-strings.csv")


def measure(command: Sequence[str | Path]) -> tuple[float, float]:
    """The median seconds and peak MiB of three runs. A command may print its own time."""
    runs = []
    for _ in range(3):
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            printed, _ = process.communicate()
        if status != 0:
            sys.exit(f"failed: {command}")
        runs.append((float(printed or seconds), usage.ru_maxrss / 1024))
    return sorted(runs)[1]


def main(tool: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        writer = multiprocessing.Process(target=write_tables, args=[folder])
        writer.start()
        writer.join()

        def quantize(file: str) -> tuple[float, float]:
            return measure([tool, "quantize", folder / file, "-o", folder / "out.qbin"])

        def compare(title: str, first: tuple[float, float], second: tuple[float, float]) -> None:
            print(
                f"| {title} | {first[0]:.2f} s, {first[1]:.0f} MiB | {second[0]:.2f} s, {second[1]:.0f} MiB "
                f"| {second[0] / first[0]:.1f} | {second[1] / first[1]:.2f} |"
            )

        print("| table | first | second | times the time | times the memory |")
        for file in ("mixed.csv", "mixed.parquet"):
            compare(
                f"{file}: Polars, quantbin", measure([sys.executable, "-c", POLARS_READ, folder / file]), quantize(file)
            )
        for size, (small, large) in SIZES.items():
            compare(f"{size}: once, ten times", quantize(small), quantize(large))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
