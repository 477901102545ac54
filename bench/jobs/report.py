"""Timings as tables, with the worst first, and as the manual has them."""

import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Timing:
    """One job on one machine, in seconds."""

    machine: str
    """Such as "2 cores" or a GPU's name."""
    name: str
    """A listed job's title, or a drawn one's number."""
    job: str
    is_listed: bool
    is_main: bool
    peer: str
    floor: float
    ours: float
    peers: dict[str, float]

    def ratio(self, peer: str = "") -> float | None:
        theirs = self.peers.get(peer or self.peer)
        return None if theirs is None else theirs / self.ours

    @property
    def is_behind(self) -> bool:
        """Whether a peer that does the whole job is ahead by more than 50 microseconds."""
        return self.peer == "XGBoost" and self.ours > min(self.peers.values(), default=self.ours) + 50e-6

    def __str__(self) -> str:
        ratios = ", ".join(f"{_figure(self.ratio(peer))}x {peer}" for peer in self.peers)
        title = self.name if self.is_listed else f"{self.name}: {self.job}"
        return f"{self.ours * 1e3:9.3f} ms  {ratios:32}  {title}"


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def _floors(machine: str) -> tuple[float, float]:
    """Of the mean and the worst ratio to XGBoost."""
    cores = re.fullmatch(r"(\d+) cores?", machine)
    return (10, 3) if not cores else (35, 15) if int(cores[1]) < 8 else (25, 12)


def _ratios(timings: Iterable[Timing], peer: str) -> list[float]:
    return sorted(ratio for timing in timings if timing.is_main and (ratio := timing.ratio(peer)))


def _mean_and_worst(timings: Iterable[Timing], peer: str) -> str:
    ratios = _ratios(timings, peer)
    return f"{_figure(statistics.geometric_mean(ratios))}; {_figure(ratios[0])}" if ratios else ""


def summary(timings: Sequence[Timing]) -> Iterable[str]:
    for machine in dict.fromkeys(timing.machine for timing in timings):
        mean_floor, worst_floor = _floors(machine)
        for is_listed, kind in ((True, "listed"), (False, "drawn")):
            own = [timing for timing in timings if (timing.machine, timing.is_listed) == (machine, is_listed)]
            main = sorted((timing for timing in own if timing.is_main and timing.ratio()), key=lambda t: t.ratio() or 0)
            if main:
                # A call of under a millisecond meets its floor.
                below = [timing for timing in main if (timing.ratio() or 0) < worst_floor and timing.ours >= 1e-3]
                yield (
                    f"\n{machine}, {len(main)} of {len(own)} {kind} jobs, mean and worst: "
                    f"{_mean_and_worst(main, 'XGBoost')} times XGBoost (floors {mean_floor}; {worst_floor}, which "
                    f"{len(below)} miss), {_mean_and_worst(main, 'Polars') or 'none'} times Polars. The worst:"
                )
                yield from map(str, main[: max(5, len(below))])
            for timing in own:
                if timing.is_behind:
                    yield f"behind a peer: {timing}"
                if (timing.ratio() or timing.floor) < timing.floor:
                    yield f"below its floor of {_figure(timing.floor)}: {timing}"


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def tables(timings: Sequence[Timing]) -> dict[str, str]:
    """The manual's tables by name, with a column for each machine."""
    machines = list(dict.fromkeys(timing.machine for timing in timings))

    def cell(name: str, machine: str) -> str:
        found = [timing for timing in timings if (timing.name, timing.machine) == (name, machine)]
        if not found:
            return ""
        ratio, took = _figure(found[0].ratio()), f"{_figure(found[0].ours * 1e3)} ms"
        return f"{ratio} ({took})" if ratio else took

    def means(is_listed: bool, peer: str) -> list[str]:
        return [
            _mean_and_worst((own for own in timings if (own.machine, own.is_listed) == (machine, is_listed)), peer)
            for machine in machines
        ]

    listed = {timing.name: timing for timing in timings if timing.is_listed}
    main = [[name, *(cell(name, machine) for machine in machines)] for name, own in listed.items() if own.is_main]
    totals = [
        ["**these jobs: geometric mean; worst**", *means(True, "XGBoost")],
        ["**drawn jobs: geometric mean; worst**", *means(False, "XGBoost")],
        ["these jobs against Polars", *means(True, "Polars")],
        ["drawn jobs against Polars", *means(False, "Polars")],
    ]
    main += [row for row in totals if any(row[1:])]
    others = [
        [name, own.peer, *(cell(name, machine) for machine in machines)]
        for name, own in listed.items()
        if not own.is_main
    ]
    return {"main": _table(["job", *machines], main), "other": _table(["job", "against", *machines], others)}
