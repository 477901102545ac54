"""The fastest GPU peer on the tall table: PyTorch's transpose, sort and searchsorted."""

import statistics
import time

import torch

ROWS, COLS, BINS = 1 << 23, 128, 256


def quantize(table):
    columns = table.t().contiguous()
    ranks = torch.arange(1, BINS, device=table.device) * ROWS // BINS
    cuts = columns.sort(dim=1).values[:, ranks].contiguous()
    return torch.searchsorted(cuts, columns, right=True, out_int32=True).to(torch.uint8)


def seconds(table):
    torch.cuda.synchronize()
    start = time.perf_counter()
    quantize(table)
    torch.cuda.synchronize()
    return time.perf_counter() - start


tall = torch.randn(ROWS, COLS, device="cuda")
tall[:, 3::4] = (2 * tall[:, 3::4]).exp()
seconds(tall)
rate = ROWS * COLS / statistics.median(seconds(tall) for _ in range(5)) / 1e9
print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}, tall: {rate:.1f} G values/s")
