"""PyTorch's and CuPy's arrays get the bins of the same numbers in NumPy. Each test skips without what it needs."""

import pickle
import resource

import numpy as np
import pytest

import quantbin as qb


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return torch


@pytest.fixture
def cupy():
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("there is no GPU")
    return cupy


@pytest.fixture
def rows():
    """Each column has its own scale, and all but the first have missing cells."""
    random = np.random.default_rng(5)
    cells = (random.lognormal(size=(500_000, 16)) * np.arange(1, 17)).astype(np.float32)
    cells[:, 1:][random.random((len(cells), 15)) < 0.05] = np.nan
    return cells


def assert_binned_as(matrix, rows):
    assert np.array_equal(matrix.bins(), qb.quantize(rows, exact=True).bins())


@pytest.mark.parametrize("default", [False, True])
def test_a_tensor_is_read_after_the_work_on_its_stream(torch, rows, default):
    source = torch.from_numpy(rows).cuda()
    tensor = torch.zeros_like(source)
    qb.quantize(source, label=source[:, 0], exact=True)  # Loading the kernels could hide a missing wait.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.default_stream() if default else torch.cuda.Stream()):
        torch.cuda._sleep(10**9)  # Clock cycles.
        tensor.copy_(source)
        matrix = qb.quantize(tensor, label=tensor[:, 0], exact=True)
    assert_binned_as(matrix, rows)
    assert np.array_equal(matrix.label, rows[:, 0])


def test_a_strided_tensor(torch, rows):
    transposed = torch.from_numpy(rows.T.copy()).cuda().T
    assert not transposed.is_contiguous()
    assert_binned_as(qb.quantize(transposed, exact=True), rows)
    assert_binned_as(qb.quantize(transposed[1::3, 1::2], exact=True), rows[1::3, 1::2])


def test_a_bfloat16_tensor_on_a_gpu(torch, rows):
    tensor = torch.from_numpy(rows).bfloat16()
    assert_binned_as(qb.quantize(tensor.cuda(), exact=True), tensor.float().numpy())


def test_a_bfloat16_tensor_on_the_host(rows):
    tensor = pytest.importorskip("torch").from_numpy(rows).bfloat16()
    assert_binned_as(qb.quantize(tensor, exact=True), tensor.float().numpy())


def test_a_cupy_array(cupy, rows):
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.asarray(rows) * 2
        matrix = qb.quantize(array, label=array[:, 0], exact=True)
    assert_binned_as(matrix, rows * 2)
    assert np.array_equal(matrix.label, rows[:, 0] * 2)


def test_a_list_of_device_batches(torch, rows):
    tensor = torch.from_numpy(rows).cuda()
    batches = [batch.clone() for batch in tensor.split(150_001)]
    matrix = qb.quantize(batches, label=tensor[:, 0], exact=True)
    assert_binned_as(matrix, rows)
    assert np.array_equal(matrix.label, rows[:, 0])


def test_cuts_transform_a_device_tensor(torch, rows):
    cuts, tensor = qb.quantize(rows[:1000]).cuts, torch.from_numpy(rows).cuda()
    assert np.array_equal(cuts.transform(tensor), cuts.transform(rows))
    assert np.array_equal(cuts.transform(rows, device="cuda"), cuts.transform(rows))
    with pytest.raises(qb.UsageError, match="host memory"):
        cuts.transform(tensor, device="cpu")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_are_encoded_from_and_to_either_side(torch, rows, dtype):
    rows[:, 0] = np.arange(len(rows)) % 9 - 4
    cuts, tensor = qb.quantize(rows[:8], categorical=[0]).cuts, torch.from_numpy(rows).cuda()
    expected = rows.astype(dtype)
    expected[:, 0] = np.where(rows[:, 0] == 4, np.nan, rows[:, 0] + 4)
    assert np.array_equal(cuts.encode(tensor, dtype), expected, equal_nan=True)
    for table in (tensor, list(tensor.split(150_001)), rows):
        out = torch.from_numpy(np.zeros_like(expected)).cuda()
        assert cuts.encode(table, out=out) is out
        assert np.array_equal(out.cpu().numpy(), expected, equal_nan=True)


def test_a_dict_of_device_columns(torch, rows):
    tensor = torch.from_numpy(rows).cuda()
    matrix = qb.quantize({"a": tensor[:, 1], "y": tensor[:, 0], "b": tensor[:, 2].double()}, label="y", exact=True)
    assert matrix.cuts.names == ("a", "b") and np.array_equal(matrix.label, rows[:, 0])
    assert_binned_as(matrix, rows[:, 1:3])
    with pytest.raises(qb.UsageError, match="all on one GPU"):
        qb.quantize({"a": rows[:, 0], "b": tensor[:, 1]})


def test_sparse_device_arrays_are_refused(torch, cupy):
    sparse = pytest.importorskip("cupyx.scipy.sparse")
    for table in (torch.eye(3, device="cuda").to_sparse(), sparse.csr_matrix(cupy.eye(3))):
        with pytest.raises(qb.DataError, match="give a SciPy matrix"):
            qb.quantize(table)


def test_a_matrix_says_where_it_is(torch, rows):
    matrix = qb.quantize(torch.from_numpy(rows).cuda())
    assert (matrix.device, matrix.take([1]).device, matrix.select([1]).device) == ("cuda:0", "cuda:0", "cpu")


@pytest.mark.parametrize("transposed", [False, True])
def test_a_device_tensor_is_not_copied(torch, transposed):
    size = 8 << 30  # Far more than the scratch, and than the 2 GiB that the library's pool may hold already.
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 2 * size:
        pytest.skip("the GPU has too little free memory")
    count = size // 4 // 16
    tensor = torch.rand(16, count, device="cuda").T if transposed else torch.rand(count, 16, device="cuda")
    free = [torch.cuda.mem_get_info()[0]]
    host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    matrix = qb.quantize(tensor, max_bin=16, progress=lambda *_: free.append(torch.cuda.mem_get_info()[0]))
    assert matrix.shape == (count, 16) and len(free) > 1
    assert free[0] - min(free) < size / 2
    assert (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - host_peak) * 1024 < size / 2


def test_host_labels_go_with_device_rows(torch, rows):
    label, weight, group = rows[:, 0], np.arange(len(rows)) % 3, np.arange(len(rows)) // 1000
    tensor = torch.from_numpy(rows).cuda()
    expected = qb.quantize(rows, weight=weight, exact=True).bins()
    for weights in (weight, torch.from_numpy(weight).cuda()):
        matrix = qb.quantize(list(tensor.split(150_001)), label=label, weight=weights, group=group, exact=True)
        assert np.array_equal(matrix.bins(), expected)
        assert np.array_equal(matrix.label, label) and np.array_equal(matrix.weight, weight)
        assert matrix.group_sizes.tolist() == [1000] * 500
    with pytest.raises(qb.UsageError, match="same device"):
        qb.quantize(rows, label=tensor[:, 0])
    with pytest.raises(qb.DataError, match="has label nan"):
        qb.quantize(tensor, label=tensor[:, 1])


def searched(cuts, rows):
    found = np.column_stack([np.searchsorted(own.values, rows[:, at], "right") for at, own in enumerate(cuts)])
    return np.where(np.isnan(rows), -1, found)


def test_bins_go_to_an_array_on_either_device(torch, cupy, rows, tmp_path):
    tensor = torch.from_numpy(rows).cuda()
    cuts = qb.quantize(rows[:5000]).cuts
    expected = searched(cuts, rows)
    for table, path in ((tensor, None), (rows, None), (tensor, tmp_path / "bins.qbin")):
        matrix = qb.quantize(table, ref=cuts, path=path)
        out = torch.full(rows.shape, 999, dtype=torch.int16, device="cuda")
        assert matrix.bins(out=out) is out and np.array_equal(out.cpu().numpy(), expected)
        assert np.array_equal(matrix.bins(out=np.empty(rows.shape, np.int32)), expected)
    assert np.array_equal(cuts.transform(tensor, out=cupy.empty(rows.shape, np.int64)).get(), expected)
    with pytest.raises(qb.UsageError, match="integers"):
        cuts.transform(tensor, out=torch.empty_like(tensor))
    with pytest.raises(qb.UsageError, match="row-major"):
        cuts.transform(tensor, out=cupy.empty(rows.shape, np.int16, order="F"))


def test_out_is_written_after_the_work_on_its_stream(torch, rows):
    matrix = qb.quantize(torch.from_numpy(rows).cuda())
    out = matrix.bins(out=torch.empty(rows.shape, dtype=torch.int16, device="cuda"))
    out.fill_(998)  # Loading the kernels could hide a missing wait.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        out.fill_(999)
        matrix.bins(out=out)
    torch.cuda.synchronize()
    assert np.array_equal(out.cpu().numpy(), searched(matrix.cuts, rows))


def test_a_columns_own_missing_codes_and_cap_on_a_gpu(torch, rows):
    rows = rows.round()
    columns = {0: {"missing": [1, 2]}, 3: {"missing": [4], "max_categories": 6}, 15: {"missing": [9]}}
    settings = {"columns": columns, "categorical": [3], "weight": np.arange(len(rows)) % 5, "exact": True}
    bins = qb.quantize(torch.from_numpy(rows).cuda(), **settings).bins()
    assert np.array_equal(bins[:, 0] < 0, np.isin(rows[:, 0], [1, 2]))
    assert np.array_equal(bins, qb.quantize(rows, **settings).bins())


def test_a_histogram_of_gradients_on_a_gpu(torch, rows):
    matrix = qb.quantize(torch.from_numpy(rows).cuda(), max_bin=20)
    bins, gradients = matrix.bins(), np.arange(len(rows)) % 7 - 3.0
    placed, some = torch.from_numpy(gradients).cuda(), np.arange(5, len(rows), 3)
    for values, listed in ((placed, None), (placed.float(), some[::-1]), (placed, torch.from_numpy(some).cuda())):
        taken = slice(None) if listed is None else some
        own = bins[taken, 5] % 21  # Missing cells come last.
        expected = np.column_stack([np.bincount(own, gradients[taken]), np.bincount(own)])
        assert np.array_equal(matrix.histogram(values, rows=listed)[5], expected)
    assert matrix.histogram(placed, placed * 2).total.tolist() == [gradients.sum(), 2 * gradients.sum()]
    with pytest.raises(qb.UsageError, match="both float32"):
        matrix.histogram(placed, placed.float())
    with pytest.raises(qb.UsageError, match="the hessians"):
        matrix.histogram(placed, gradients)
    with pytest.raises(qb.UsageError, match="a row twice"):
        matrix.histogram(placed, rows=torch.tensor([4, 4], device="cuda"))
    assert np.array_equal(matrix.take(placed > 0).bins(), bins[gradients > 0])
    with pytest.raises(qb.UsageError):
        matrix.histogram(placed, rows=torch.tensor([3, -1], device="cuda"))
    with pytest.raises(qb.DataError, match="5 values"):
        matrix.histogram(placed[:5])
    with pytest.raises(qb.UsageError, match="matrix is not"):
        qb.quantize(rows).histogram(placed)


def test_drift_is_counted_on_a_gpu(torch, rows):
    train = qb.quantize(torch.from_numpy(rows[:100_000]).cuda())
    for drift, now, then in zip(
        qb.compare(train, torch.from_numpy(rows).cuda()),
        searched(train.cuts, rows).T,
        searched(train.cuts, rows[:100_000]).T,
        strict=True,
    ):
        assert [drift.missing, *drift.counts] == np.bincount(now + 1).tolist()
        assert [drift.reference_missing, *drift.reference_counts] == np.bincount(then + 1).tolist()


def test_an_array_with_only_the_cuda_array_interface(cupy, rows):
    class Plain:
        def __init__(self, array):
            self.array = array
            self.__cuda_array_interface__ = array.__cuda_array_interface__

    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        wrapped = Plain((cupy.asarray(rows) * 1)[:, ::2])
    assert_binned_as(qb.quantize(wrapped, exact=True), rows[:, ::2])


def test_a_tensor_on_another_device_than_the_current_one(torch, rows):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    assert_binned_as(qb.quantize(torch.from_numpy(rows).to("cuda:1"), exact=True), rows)
    assert torch.cuda.current_device() == 0


def test_rows_on_a_gpu_are_encoded_as_on_the_host(torch):
    rows = np.random.default_rng(0).integers(-1, 9, (1000, 3)).astype(np.float32)
    cuts = qb.quantize(rows, categorical=[1], missing=-1).cuts
    assert np.array_equal(cuts.encode(torch.tensor(rows, device="cuda")), cuts.encode(rows), equal_nan=True)


def test_a_matrix_on_a_gpu_is_reused_as_one_on_the_host_is(torch, rows, tmp_path):
    rows = rows[:60_000]
    roles = {"label": rows[:, 0], "weight": np.arange(len(rows)) % 3, "group": np.arange(len(rows)) // 50}
    on_gpu = {role: torch.from_numpy(values).cuda() for role, values in roles.items()}

    def saved(matrix):
        matrix.save(tmp_path / "matrix.qbin")
        return qb.open(tmp_path / "matrix.qbin")

    for use in (
        lambda matrix: matrix.take([5, 5, 59_999, 70]),
        lambda matrix: matrix.take(slice(100, None)),
        lambda matrix: matrix.select([3, 0]),
        lambda matrix: matrix.replace(label=-rows[:, 0], weight=None),
        lambda matrix: qb.concat([matrix.take(slice(100)), matrix.take(slice(200, 300))]),
        lambda matrix: qb.concat([matrix.replace(group=None)] * 2),
        lambda matrix: matrix.folds(3)[1][0],
        lambda matrix: matrix.folds(3)[1][1],
        lambda matrix: pickle.loads(pickle.dumps(matrix)),
        saved,
    ):
        expected = use(qb.quantize(rows, exact=True, **roles))
        found = use(qb.quantize(torch.from_numpy(rows).cuda(), exact=True, **on_gpu))
        assert found.cuts == expected.cuts and np.array_equal(found.bins(), expected.bins())
        for part in ("label", "weight", "group_sizes"):
            assert np.array_equal(getattr(found, part), getattr(expected, part))


def test_values_on_a_gpu_replace_a_matrixs_own(torch, rows):
    tensor = torch.from_numpy(rows).cuda()
    assert np.array_equal(qb.quantize(tensor).replace(label=tensor[:, 0]).label, rows[:, 0])


@pytest.mark.parametrize("settings", [{}, {"max_categories": 3}, {"columns": {"region": {"missing": ["east"]}}}])
@pytest.mark.parametrize("library", ["pandas", "pyarrow"])
def test_frames_with_text_are_binned_on_a_gpu(torch, table, library, settings):
    frame = table.assign(kind=table.region.astype("category"), y=np.where(table.y, "yes", "no"))
    frame = frame.loc[np.tile(frame.index, 40)].reset_index(drop=True)
    parts = [frame, frame[:1000], frame[1000:]]
    whole, *parts = parts if library == "pandas" else map(pytest.importorskip(library).table, parts)
    expected = qb.quantize(whole, label="y", weight="visits", exact=True, **settings)
    for data in (whole, parts):
        found = qb.quantize(data, label="y", weight="visits", exact=True, device="cuda", **settings)
        assert found.cuts == expected.cuts and np.array_equal(found.bins(), expected.bins())
        assert np.array_equal(found.label, expected.label) and found.classes == ("no", "yes")
        sketched = qb.quantize(data, label="y", device="cuda", **settings)
        assert np.array_equal(sketched.bins(), sketched.cuts.transform(whole))
        assert np.array_equal(expected.cuts.transform(data, device="cuda"), expected.bins())


def test_a_tensor_that_requires_a_gradient(torch, rows):
    assert_binned_as(qb.quantize(torch.from_numpy(rows).cuda().requires_grad_(), exact=True), rows)
