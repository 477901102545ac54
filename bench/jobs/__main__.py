"""Times jobs as a user would, beside the peers that are installed, and checks each result after the clock stops.

It runs the listed jobs and some drawn from a seed, and ends with the worst. It needs the package and NumPy, and for
--cuda PyTorch. It uses every core that it may, so run it under `taskset` for fewer.
"""

import argparse
import dataclasses
import functools
import json
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import catalog
import report
from calls import OURSELVES, PEERS, Call, ours
from catalog import Job
from checks import WrongResult, check
from tables import Table

CORES = len(os.sched_getaffinity(0))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench jobs", description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", help="words of listed jobs' titles, numbers of drawn jobs, or 'main', 'listed' or 'drawn'")
    add("--seed", type=int, default=0, help="of the drawn jobs")
    add("--count", type=int, default=100, help="of the drawn jobs (default: 100)")
    add("--cells", type=float, default=3e7, help="the most in a drawn table (default: 3e7)")
    add("--scale", type=float, help="of the large listed tables (default: 1, or 0.25 on fewer than 8 cores)")
    add("--cuda", action="store_true", help="work on the GPU, with tables in PyTorch tensors")
    add("--part", default="1/1", metavar="K/N", help="run only every Nth job, from the Kth")
    add("--peers", nargs="*", choices=PEERS, metavar="NAME", help="time only these, or none")
    add("--peer-times", type=Path, metavar="FILE", help="take the peers' times from this file, and add those it lacks")
    add("--cpu-time", action="store_true", help="time the process and not the wall clock, as on a busy machine")
    add("--no-check", action="store_true", help="for a profile")
    add("--list", action="store_true", help="name the jobs, and run none")
    add("--save", type=Path, metavar="FILE", help="add each timing to this file as a line of JSON")
    add("--load", type=Path, nargs="+", metavar="FILE", help="report on saved timings, and run nothing")
    add("--table", choices=["main", "other"], help="with --load, print only this table of the manual")
    return parser.parse_args()


def chosen_jobs(options: argparse.Namespace) -> list[tuple[str, Job]]:
    scale = options.scale or (1 if options.cuda or CORES >= 8 else 0.25)
    jobs = [(job.title, job) for job in catalog.listed(scale, options.cuda)]
    jobs += [(str(n), catalog.drawn(options.seed, n, int(options.cells), options.cuda)) for n in range(options.count)]

    def is_meant(word: str, name: str, job: Job) -> bool:
        if not job.title:
            return word in ("drawn", name)
        return word == "listed" or (word == "main" and job.is_main) or (word in name and not word.isdigit())

    first, step = map(int, options.part.split("/"))
    wanted = [(name, job) for name, job in jobs if any(is_meant(word, name, job) for word in options.only)]
    return (wanted if options.only else jobs)[first - 1 :: step]


def median_time(call: Call, clock: Callable[[], float], least_runs: int) -> tuple[float, Any]:
    """With the last result. The first call is a warm-up if there is another, and short calls run up to 25 times."""
    times: list[float] = []
    result = None
    while len(times) < least_runs or (sum(times) < 0.1 and len(times) < 25):
        result = None  # Freeing it is no part of the call.
        start = clock()
        result = call()
        times.append(clock() - start)
    return statistics.median(times[1:] or times), result


def peers_of(job: Job, cuda: bool) -> list[str]:
    """NumPy and scikit-learn can lead only on small tables, and take long over others."""
    if job.peer != "XGBoost":
        return [job.peer]
    if cuda:
        return ["XGBoost", "PyTorch"]
    return ["XGBoost", "Polars"] + ["NumPy", "scikit-learn"] * (not job.is_main)


def gpu_clock() -> float:
    import torch

    torch.cuda.synchronize()
    return time.perf_counter()


def time_peer(peer: str, table: Table, clock: Callable[[], float]) -> float | None:
    try:
        call = PEERS[peer](table)
        # A library's first call may take longer than a small job, or any job on a GPU.
        needs_warm_up = table.cuda or table.job.shape.cells < 10**6
        return call and median_time(call, clock, 4 if peer in OURSELVES else 2 if needs_warm_up else 1)[0]
    except ImportError:
        return None
    except Exception as error:  # Each peer refuses some tables, in a way of its own.
        print(f"{peer} failed: {str(error).splitlines()[0][:160]}", file=sys.stderr)
        return None


def run(options: argparse.Namespace, folder: Path) -> Iterator[report.Timing]:
    machine = f"{CORES} core{'s' * (CORES > 1)}"
    if options.cuda:
        import torch

        machine = torch.cuda.get_device_name().removeprefix("NVIDIA ").split()[0]
    kept = options.peer_times
    known: dict[str, float | None] = json.loads(kept.read_text()) if kept and kept.exists() else {}
    for name, job in chosen_jobs(options):
        try:
            table = Table(job, options.cuda, folder)
            call = ours(table)
        except ImportError as error:
            print(f"{name}: left out, as {error.name} is not installed", file=sys.stderr)
            continue
        in_cpu_time = options.cpu_time or job.cpu_time
        clock = gpu_clock if options.cuda else time.process_time if in_cpu_time else time.perf_counter
        seconds, result = median_time(call, clock, 4)
        try:
            if not options.no_check:
                check(table, result)
        except WrongResult as wrong:
            sys.exit(f"{name}: {job}: wrong result: {wrong}")
        del result
        peers = {}
        for peer in peers_of(job, options.cuda):
            key = f"{machine}; {peer}; {job.shape.seed}; {job}"
            if (key not in known or peer in OURSELVES) and (options.peers is None or peer in options.peers):
                known[key] = time_peer(peer, table, clock)
            if theirs := known.get(key):
                peers[peer] = theirs
        if kept:
            kept.write_text(json.dumps(known, indent=0))
        yield report.Timing(
            machine=machine,
            name=name,
            job=str(job),
            is_listed=bool(job.title),
            is_main=job.is_main,
            peer=job.peer,
            floor=job.floor,
            ours=seconds,
            peers=peers,
        )


def main() -> None:
    options = parse_arguments()
    show = functools.partial(print, flush=True)
    if options.list:
        return show(*(f"{name}: {job}" for name, job in chosen_jobs(options)), sep="\n")
    warnings.simplefilter("ignore")
    timings = [report.Timing(**json.loads(line)) for path in options.load or [] for line in path.open()]
    with tempfile.TemporaryDirectory() as folder:
        for timing in [] if options.load else run(options, Path(folder)):
            show(timing)
            timings.append(timing)
            if options.save:
                with options.save.open("a") as saved:
                    print(json.dumps(dataclasses.asdict(timing)), file=saved)
    places = {job.title: at for at, job in enumerate(catalog.listed(1, cuda=False))}
    timings.sort(key=lambda timing: places.get(timing.name, len(places)))  # Parts may be loaded in any order.
    return show(report.tables(timings)[options.table] if options.table else "\n".join(report.summary(timings)))


if __name__ == "__main__":
    main()
