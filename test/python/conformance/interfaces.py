"""One table through each interface. They work in the current folder."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

import quantbin as qb

M = -1


def write(files):
    for name, contents in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, str | bytes):
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        elif isinstance(contents, np.ndarray):
            np.save(path, contents)
        else:
            table = pa.table(contents)
            (pa.feather.write_feather if path.suffix == ".feather" else pa.parquet.write_table)(table, path)


def flags(options):
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name == "columns":
            Path("columns.json").write_text(json.dumps(value))
            yield from (flag, "columns.json")
        elif isinstance(value, bool):
            yield flag if value else "--no-" + flag[2:]
        else:
            yield from (flag, ",".join(map(str, value)) if isinstance(value, list) else str(value) or "none")


def run_tool(command, source, output, **options):
    arguments = [os.environ["QUANTBIN_TOOL"], command, *np.atleast_1d(source), "-o", output, "-q", *flags(options)]
    return subprocess.run(arguments, capture_output=True, text=True)


def _result(done, output):
    """A refusal is raised as the library's own, and anything else, such as a crash, fails the test."""
    if done.returncode in (1, 2):
        raise (qb.DataError if done.returncode == 1 else qb.UsageError)(done.stderr)
    assert done.returncode == 0, done.stderr
    return qb.open(output)


def by_tool(source, output="tool.qbin", **options):
    return _result(run_tool("quantize", source, output, **options), output)


def _pairs(options):
    for name, value in options.items():
        if name == "columns":
            for column, own in value.items():
                yield from ("column", column)
                yield from _pairs({f"column/{setting}": given for setting, given in own.items()})
            continue
        for item in value if isinstance(value, list) else [value]:
            yield {"label": "labels", "base_margin": "base_margins", "classes": "classes/0"}.get(name, name)
            yield str(item).lower() if isinstance(item, bool) else str(item) or "none"


def by_program(language, form, source):
    """Through test/conformance, which is built beside the tool."""

    def quantize(output="program.qbin", **options):
        program = Path(os.environ["QUANTBIN_TOOL"]).with_name("conformance")
        done = subprocess.run(
            [program, language, form, source, output, *_pairs(options)], capture_output=True, text=True
        )
        return _result(done, output)

    return quantize


def by_python(data):
    return lambda output="python.qbin", **options: qb.quantize(data, path=output, **options)


def every_way(files, source):
    """Writes the files. Gives each way to quantize them and, if they hold frames, those frames."""
    write(files)
    ways = {"tool": lambda output="tool.qbin", **options: by_tool(source, output, **options)}
    ways |= {"Python": by_python(source)} | {
        language: by_program(language, "files", source) for language in ("c++", "c")
    }
    frames = [
        frame for name, frame in files.items() if isinstance(frame, dict | pd.DataFrame | pa.Table) and "=" not in name
    ]
    if not frames or len(frames) < len(files):
        return ways
    tables = list(map(pa.table, frames))
    ways["Arrow"] = by_python(tables)
    if all(isinstance(frame, pd.DataFrame) for frame in frames):
        ways["pandas"] = by_python(frames)
    else:  # Polars knows of no index.
        ways["Polars"] = by_python(list(map(pl.from_arrow, tables)))
    if all(table.schema == tables[0].schema for table in tables):
        with pa.ipc.new_stream("frame.arrows", tables[0].schema) as stream:
            for table in tables:
                stream.write_table(table)
        ways |= {f"{language} frames": by_program(language, "frames", "frame.arrows") for language in ("c++", "c")}
    return ways


def contents_of(matrix):
    rows = (matrix.label, matrix.weight, matrix.group_sizes)
    kept = {name: cells.tolist() for name, cells in matrix.kept.items()}
    return matrix.bins().tolist(), [None if part is None else part.tolist() for part in rows], kept
