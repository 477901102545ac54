// Streaming pages to a device under a budget.

#include <memory_resource>

#include "tables.hpp"

using namespace testing;
using namespace tables;

namespace {

/// A device that is really counted host memory, so that the streaming path runs without a GPU.
struct Simulated {
  static constexpr qb::MemorySpace space = qb::MemorySpace::device;
  qb::Host host;

  [[nodiscard]] void* allocate(std::size_t bytes) const { return host.allocate(bytes); }
  void deallocate(void* data, std::size_t bytes) const noexcept { host.deallocate(data, bytes); }
  static void copy(void* to, const void* from, std::size_t bytes) { qb::Host::copy(to, from, bytes); }
  static void zero(void* data, std::size_t bytes) { qb::Host::zero(data, bytes); }
  static void wait() {}
};

template <class P>
void check_streaming(const P& policy, const std::size_t& peak, std::pmr::memory_resource* host_memory) {
  const Dense table(60'000, 13);
  const auto matrix = qb::quantize_paged(qb::dense(table.cells, 60'000, 13), {.page_bytes = 50'000});
  const Bins expected = bins_of(qb::quantize(qb::dense(table.cells, 60'000, 13), matrix.cuts()));
  const std::uint64_t budget = matrix.file_bytes() / 5;
  CHECK(matrix.page_infos()[0].format.words(matrix.rows()) * 4 > 4 * budget);
  CHECK((all_bins(matrix.pages(policy, {.prefetch = 9, .memory = budget, .staging = host_memory})) == expected));
  CHECK((all_bins(matrix.cached(host_memory).pages(policy, {.memory = budget})) == expected));
  CHECK(peak <= budget);
  CHECK(peak > 2 * matrix.page_infos()[0].bytes);
  CHECK((all_bins(matrix.pages(policy, {.prefetch = 0})) == expected));
  CHECK_REFUSED(matrix.pages(policy, {.memory = 50'000}), qb::LimitError, "for the cuts and one page");
}

}  // namespace

TEST_CASE("a table of four times the device budget goes through a simulated device") {
  CountingMemory device;
  CountingMemory host;
  check_streaming(Simulated{qb::Host(&device)}, device.peak, &host);
  CHECK(device.in_use == 0);
  CHECK(host.in_use == 0);
}

#ifdef QUANTBIN_TEST_CUDA

static_assert(qb::detail::HasSideStreams<qb::Cuda>);

TEST_CASE("a table of four times the device budget goes through<Cuda>") {
  WatchedDeviceMemory device;
  check_streaming(qb::Cuda::with_own_stream({.memory = &device}), device.peak, qb::pinned_memory());
  CHECK(device.in_use == 0);
}

TEST_CASE("a cached matrix keeps the pages that fit its budget on the device, and the rest on the host<Cuda>") {
  const Dense table(60'000, 13);
  const auto matrix = qb::quantize_paged(qb::dense(table.cells, 60'000, 13), {.page_bytes = 50'000});
  const Bins expected = bins_of(qb::quantize(qb::dense(table.cells, 60'000, 13), matrix.cuts()));
  std::uint64_t page_bytes = 0;
  for (const qb::PageInfo& info : matrix.page_infos()) page_bytes += info.bytes;
  for (const std::uint64_t budget : {std::uint64_t{0}, page_bytes / 2, 2 * page_bytes}) {
    WatchedDeviceMemory device;
    CountingMemory host;
    const qb::Cuda gpu = qb::Cuda::with_own_stream({.memory = &device});
    const auto cached = matrix.cached(gpu, budget, &host);
    CHECK(device.in_use <= budget);
    // The cuts take about a page, and so may what is left over.
    CHECK(page_bytes - host.in_use + 3 * 50'000 > std::min(budget, page_bytes));
    const auto pages = cached.pages(gpu);
    CHECK((pages[0] == pages[0]) == (budget != 0));
    CHECK((pages[pages.size() - 1] == pages[pages.size() - 1]) == (host.in_use == 0));
    CHECK((all_bins(pages) == expected));
    CHECK((all_bins(cached.pages(qb::Cuda::with_own_stream())) == expected));
    CHECK((all_bins(cached.pages()) == expected));
  }
}

TEST_CASE("batches on a device are spilled as the same batches on the host are<Cuda>") {
  constexpr std::size_t rows = 3000;
  const qb::Cuda gpu = qb::Cuda::with_own_stream();
  const auto check = [&](const auto& on_host, const auto& on_gpu) {
    const qb::PagedMatrix expected(qb::Host(), on_host, {.page_bytes = 20'000});
    const qb::PagedMatrix found(gpu, Once{{{qb::on_device(on_gpu, gpu.stream()).view()}}}, {.page_bytes = 20'000});
    CHECK(found.raw_pages().size() > 3);
    CHECK((all_bins(found.quantized().pages()) == all_bins(expected.quantized().pages())));
    CHECK((found.metadata().arrays() == expected.metadata().arrays()));
  };
  const Dense table(rows, 13);
  const auto cells = place(gpu, table.cells);
  const auto labels = place(gpu, table.labels);
  const auto weights = place(gpu, table.weights);
  const auto groups = place(gpu, table.groups);
  for (const qb::Strides strides : {qb::Strides{13, 1}, qb::Strides{1, rows}}) {
    check(qb::dense(table.cells.data(), rows, 13, strides)
              .with_labels(table.labels, 2)
              .with_weights(table.weights)
              .with_groups(table.groups),
          qb::dense(cells.data(), rows, 13, strides)
              .with_labels(labels.span(), 2)
              .with_weights(weights.span())
              .with_groups(groups.span()));
  }

  std::vector<std::uint8_t> validity(rows / 8 + 1);
  std::iota(validity.begin(), validity.end(), std::uint8_t{0});
  const auto bitmap = place(gpu, validity);
  const std::array<qb::ColumnView, 2> columns{
      {{qb::ArrayView::of(table.weights), validity.data(), 3}, {qb::ArrayView::of(weights.span()), bitmap.data(), 3}}};
  const auto column = [&](std::size_t i) {
    return qb::TypedBatch<qb::BatchLayout::columns>(
        {.rows = rows, .cols = 1, .columns = std::span(columns).subspan(i, 1)});
  };
  check(column(0).with_labels(table.labels, 2), column(1).with_labels(labels.span(), 2));

  const auto sparse = samples::sparse_table(rows, 40, 0.1, std::nanf(""), 4);
  const auto offsets = place(gpu, sparse.offsets);
  const auto indices = place(gpu, sparse.indices);
  const auto values = place(gpu, sparse.values);
  check(qb::csr(sparse.offsets, sparse.indices, sparse.values, 40),
        qb::csr(offsets.span(), indices.span(), values.span(), 40));
  CHECK_REFUSED(
      qb::PagedMatrix(gpu, qb::on_device(qb::csr(offsets.span(), indices.span(), values.span(), 5), gpu.stream())),
      qb::DataError, "index");
}

TEST_CASE("work queued on a page is done before its memory is used again<Cuda>") {
  const Dense table(60'000, 13);
  const auto matrix = qb::quantize_paged(qb::dense(table.cells, 60'000, 13), {.page_bytes = 50'000});
  const qb::Cuda policy = qb::Cuda::with_own_stream();
  qb::Buffer<std::uint32_t, qb::Cuda> delay(policy, std::size_t{1} << 28U);
  qb::Buffer<std::uint32_t, qb::Cuda> copies(policy, matrix.file_bytes() / 4);
  std::vector<std::uint32_t> expected;
  for (const auto& page : matrix.pages()) expected.insert(expected.end(), page->words().begin(), page->words().end());
  std::size_t filled = 0;
  for (const auto& page : matrix.pages(policy, {.staging = qb::pinned_memory()})) {
    policy.zero(delay.data(), delay.bytes());
    policy.copy(copies.data() + filled, page->words().data(), page->bytes());
    filled += page->words().size();
  }
  std::vector<std::uint32_t> found = copies.to_vector();
  found.resize(filled);
  CHECK((found == expected));
}

#endif
