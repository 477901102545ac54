"""Times the Python package on the tall table as a PyTorch tensor, to set beside `bench_workloads --cuda tall`."""

import statistics
import time

import torch

import quantbin as qb


def seconds(table: torch.Tensor) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    qb.quantize(table)
    return time.perf_counter() - start


tall = torch.randn(1 << 23, 128, device="cuda")
tall[:, 3::4] = (2 * tall[:, 3::4]).exp()
seconds(tall)
rate = tall.numel() / statistics.median(seconds(tall) for _ in range(5)) / 1e9
print(f"quantbin on a tensor, tall: {rate:.1f} G values/s")
