"""Puts a benchmark's output into docs/performance.md, as in `bench_trainer_calls | python bench/page.py calls`.

It replaces what stands between `<!-- NAME -->` and the next `<!-- end -->`. Lines that start with `|` become a table,
without empty columns or any of targets or stages, and others stay plain text.
"""

import itertools
import re
import sys
from collections.abc import Iterable
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
LEFT_OUT = ("target", "floor", "sketch ms", "cuts ms", "pack ms")


def _table(lines: Iterable[str]) -> list[str]:
    rows = [[cell.strip() for cell in line.strip("| ").split("|")] for line in lines if not line.startswith("|-")]
    shown = [
        at
        for at, heading in enumerate(rows[0])
        if heading not in LEFT_OUT and any(row[at] for row in rows[1:] if at < len(row))
    ]
    written = [f"| {' | '.join(row[at] if at < len(row) else '' for at in shown)} |" for row in rows]
    return [written[0], "|---" * len(shown) + "|", *written[1:]]


def write(name: str, output: str) -> None:
    parts = [
        "\n".join(_table(lines) if is_table else ["```text", *lines, "```"])
        for is_table, lines in itertools.groupby(filter(None, output.splitlines()), lambda line: line.startswith("|"))
    ]
    place = re.compile(rf"(?<=<!-- {re.escape(name)} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    text, found = place.subn(lambda _: "\n\n".join(parts) + "\n\n", PAGE.read_text(encoding="utf-8"), count=1)
    if not found or not parts:
        sys.exit(f"{PAGE} has no place for {name!r}" if parts else "the benchmark printed nothing")
    PAGE.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(sys.argv[1], sys.stdin.read())
