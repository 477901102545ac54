"""Times jobs on a GPU from Python, as a user would, and checks each one's bins against PyTorch's `searchsorted`.

The tall table can be set beside `bench_workloads --cuda tall`. Arguments pick the jobs whose names contain one of them.
"""

import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

import quantbin as qb

CODE = -999.0
CODED = range(0, 64, 8)
"""The columns in which `CODE` means missing, for the job that says so."""


def searched(cuts: qb.Cuts, table: torch.Tensor, coded: range) -> torch.Tensor:
    bins = torch.empty(table.shape, dtype=torch.int16, device="cuda")
    for at, feature in enumerate(cuts):
        column = table[:, at].contiguous()
        values = torch.tensor(feature.values, device="cuda")
        if feature.kind == "numeric":
            bins[:, at] = torch.searchsorted(values, column, right=True)
        else:
            own = column[:, None] == values[: len(values) - feature.pooled]
            bins[:, at] = torch.where(own.any(1), own.byte().argmax(1), len(values) - 1)
        bins[column.isnan() | (column == CODE) & (at in coded), at] = -1
    return bins


def agrees(result: torch.Tensor | list[qb.Drift], table: torch.Tensor, bins: torch.Tensor) -> bool:
    if isinstance(result, torch.Tensor):  # Encoding leaves plain floats as they are.
        return bool(torch.equal(result, table if result.is_floating_point() else bins))
    return all(drift.counts.tolist() == bins[:, at].int().bincount().tolist() for at, drift in enumerate(result))


def jobs() -> Iterator[tuple[str, torch.Tensor, range, Callable[[], Any]]]:
    """Each one's name, table, columns with a missing code, and call."""
    tall = torch.randn(1 << 23, 128, device="cuda")
    tall[:, 3::4] = (2 * tall[:, 3::4]).exp()
    table, none = tall[:, :64].contiguous(), range(0)
    label, weight = (table[:, 0] > 0).float(), torch.rand(len(table), device="cuda")
    quantize = functools.partial(qb.quantize, label=label)
    yield "tall, 2^23 x 128", tall, none, lambda: qb.quantize(tall)
    yield "no label", table, none, lambda: qb.quantize(table)
    yield "a label", table, none, lambda: quantize(table)
    yield "a label and weights", table, none, lambda: quantize(table, weight=weight)
    host_label = label.cpu().numpy()
    yield "a label on the host", table, none, lambda: qb.quantize(table, label=host_label)
    yield "a label, in 32 batches", table, none, lambda: quantize(list(table.chunk(32)))

    coded = table.clone()
    coded[::20, :: CODED.step] = CODE
    yield "missing codes in 8 columns", coded, CODED, lambda: quantize(coded, columns=_each(CODED, missing=[CODE]))
    counts = table.clone()
    counts[:, :8] = (counts[:, :8] * 20).round().clamp(-60, 60)
    yield "8 categorical columns", counts, none, lambda: quantize(counts, categorical=range(8))
    yield "the same with a cap", counts, none, lambda: quantize(counts, categorical=range(8), max_categories=16)

    cuts, out = qb.quantize(table).cuts, torch.empty(table.shape, dtype=torch.int16, device="cuda")
    yield "transform to the device", table, none, lambda: (cuts, cuts.transform(table, out=out))
    encoded = torch.empty_like(table)
    yield "encode to the device", table, none, lambda: (cuts, cuts.encode(table, out=encoded))
    reference = qb.quantize(table)
    yield "compare", table, none, lambda: (reference.cuts, qb.compare(reference, table))
    array = table.cpu().numpy()
    yield "from a NumPy array", table, none, lambda: qb.quantize(array, label=host_label, device="cuda")


def _each(columns: range, **settings: Any) -> dict[str | int, dict[str, Any]]:
    return dict.fromkeys(columns, settings)


def timed(call: Callable[[], Any]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    del result  # Freeing it is no part of the call.
    return seconds


print(f"{torch.cuda.get_device_name()}; median of 7 calls after one; 2^23 x 64 floats unless the name says otherwise")
for name, rows, with_code, job in jobs():
    if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
        continue
    timed(job)
    median = statistics.median(timed(job) for _ in range(7))
    made = job()
    if isinstance(made, qb.QuantizedMatrix):
        made = made.cuts, made.bins(out=torch.empty(rows.shape, dtype=torch.int16, device="cuda"))
    if not agrees(made[1], rows, searched(made[0], rows, with_code)):
        sys.exit(f"{name}: the bins are wrong")
    print(f"{name:28} {median * 1e3:8.2f} ms {rows.numel() / median / 1e9:7.1f} G values/s")
