// Tables on disk, and files as sources.

#include "api.hpp"

using namespace api;

TEST_CASE("api: a quantized table on disk") {
  const testing::TempFolder folder;
  const qb::LabelInfo label{.name = "grade", .classes = {}};
  const qb::StoreOptions store{
      .path = folder / "t.qbin", .scratch = folder.path(), .memory = 1U << 30U, .page_bytes = 1, .labels = {label}};
  qb::quantize_paged(table().with_labels(labels), store, {.max_bin = 8});
  CHECK(qb::stored_kind(store.path) == qb::StoredKind::matrix);

  const qb::PagedQuantizedMatrix matrix = qb::PagedQuantizedMatrix::open(store.path, qb::OpenOptions{.max_bin = 8});
  matrix.verify();
  CHECK((matrix.rows() == 4 && matrix.features() == 2 && matrix.first_row() == 0 && matrix.unseen() == 0));
  CHECK((matrix.file_bytes() == testing::read_file(store.path).size() && matrix.label_infos()[0] == label));
  const qb::PageInfo& info = matrix.page_infos()[2];
  CHECK((info.extent.first_row == 2 && info.offset % 64 == 0 && info.bytes == 4 * info.format.words(1)));
  CHECK((matrix.metadata().rows() == 4 && matrix.metadata_pages()[3]->labels()[0] == 8));

  const qb::ReadOptions reading{.prefetch = 1, .memory = 1U << 20U, .staging = std::pmr::get_default_resource()};
  const qb::Pages<qb::Ellpack<>> pages = matrix.pages(qb::Host(), reading);
  Bins bins;
  for (const std::shared_ptr<const qb::Ellpack<>>& page : pages) {
    for (const std::uint32_t bin : bins_of(*page)) bins.push_back(bin);
  }
  CHECK((pages.size() == 4 && bins == cell_bins));
  CHECK(bins_of(*matrix.cached(reading.staging).pages(reading)[2]) == Bins{2, 1});

  const qb::Host host;
  const qb::CommunicatorRef world = qb::CommunicatorRef::alone();
  const qb::PackOptions packing{.max_bin = 8};
  for (const qb::PagedQuantizedMatrix& made :
       {qb::quantize_paged(host, table(), {}), qb::quantize_paged(table(), {}, world),
        qb::quantize_paged(host, table(), {}, world, qb::Options()), qb::quantize_paged(table(), {}, matrix.cuts()),
        qb::quantize_paged(host, table(), {}, matrix.cuts(), packing),
        qb::quantize_paged(table(), {}, world, matrix.cuts()),
        qb::quantize_paged(host, table(), {}, world, matrix.cuts(), packing)}) {
    CHECK(bins_of(*made.pages()[0]) == cell_bins);
  }
}

TEST_CASE("api: a raw table on disk") {
  const testing::TempFolder folder;
  const qb::SpillOptions spill{.scratch = folder.path(), .memory = 0, .page_bytes = 1U << 20U, .resident_bytes = 0};
  qb::PagedMatrix matrix(qb::Host(), table().with_labels(labels), spill, {.max_bin = 8});
  static_assert(qb::StableSource<qb::PagedMatrix>);
  CHECK((matrix.rows() == 4 && qb::PagedMatrix(table()).features() == 2 && matrix.pages_written() == 1));
  CHECK((matrix.metadata().labels()[1] == 6 && matrix.metadata_pages().size() == 1));
  matrix.reset();
  const auto batch = matrix.next();
  CHECK((batch && batch->view().rows == 4));

  const std::shared_ptr<const qb::RawPage> raw = matrix.raw_pages()[0];
  CHECK((raw->rows() == 4 && raw->first_row() == 0 && raw->view().cols == 2));
  CHECK(matrix.column_pages()[0]->column(1).value(1) == 30);
  const std::shared_ptr<const qb::ColumnPage> sorted = matrix.sorted_column_pages()[0];
  CHECK((sorted->rows() == 4 && sorted->first_row() == 0 && sorted->features() == 2));
  const qb::ColumnEntries entries = sorted->column(1);
  CHECK((entries.size() == 3 && copy_of(entries.rows) == Bins{0, 3, 2} && entries.strings.empty()));
  CHECK(qb::Scalar(entries.keys[2], entries.domain) == 30);

  CHECK(bins_of(*matrix.quantized().pages()[0]) == cell_bins);
  CHECK(bins_of(*matrix.gradient_index_pages()[0]) == cell_bins);
  const qb::BinRequest request{.max_bin = 2, .hessians = qb::ArrayView::of(labels), .control = {}};
  CHECK(matrix.quantized(qb::Host(), request).cuts().bins(0) == 2);
}

TEST_CASE("api: LIBSVM and .npy files") {
  const testing::TempFolder folder;
  const std::string path = folder.write("t.libsvm", "5 1:1 2:10\n6 1:2 2:-1\n7 1:3 2:30\n8 1:4 2:10\n");
  qb::FileSource source({path}, {.missing = {"-1"}, .index_base = 1});
  const std::optional<qb::FileBatch> batch = source.next();
  CHECK((batch && batch->view().rows == 4));
  CHECK((source.bytes_read() <= source.total_bytes() && source.total_bytes() == testing::read_file(path).size()));
  CHECK((source.label_names().size() == 1 && source.label_classes(0).empty()));
  CHECK(source.paths() == Strings{path});
  source.reset();
  CHECK(bins_of(qb::quantize(source, source.complete({.max_bin = 8}))) == cell_bins);

  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (4, 2), }";
  header.resize(117, ' ');
  const std::string numbers(reinterpret_cast<const char*>(cells.data()), sizeof(cells));
  qb::NpySource mapped(folder.write("t.npy", std::string("\x93NUMPY\1\0\x76\0", 10) + header + '\n' + numbers), {});
  static_assert(qb::StableSource<qb::NpySource> && std::derived_from<qb::NpySource, qb::FileSource>);
  CHECK(mapped.rows() == 4);
  CHECK(bins_of(qb::quantize(mapped)) == cell_bins);
}

namespace api {
unsigned long bins_without_headers();
}

TEST_CASE("api: an importer needs no header") { CHECK(bins_without_headers() == 222'222'222); }

TEST_CASE("api: side files, the cache of decoded rows, the index base and bin counts") {
  const testing::TempFolder folder;
  qb::FileSource source({folder.write("t.libsvm", "5 1:1\n6 1:2\n7 1:2\n")},
                        {.index_base = 1,
                         .text = {},
                         .quote = '"',
                         .escape = '\0',
                         .weight_file = folder.write("w", "1\n2\n3\n"),
                         .group_file = folder.write("g", "3\n"),
                         .reference = std::nullopt,
                         .batch_bytes = 4096,
                         .cache_bytes = 4096,
                         .scratch = folder.path()});
  const qb::PagedQuantizedMatrix matrix = qb::quantize_paged(source, {}, source.complete({.index_base = 1}));
  CHECK(qb::count_bins(matrix, qb::Control()).counts == std::vector<std::uint64_t>{1, 2});
  qb::FileSource later({folder.write("later.libsvm", "5 1:2\n")}, {.reference = matrix.cuts()});
  CHECK(bins_of(qb::quantize(later, matrix.cuts())) == Bins{1});
  CHECK((matrix.cuts().index_base() == 1 && matrix.cuts().with_index_base(0).index_base() == 0));
}

TEST_CASE("api: a folder of parts, and a share of it") {
  const testing::TempFolder folder;
  const qb::Cuts cuts = qb::quantize_paged(table(), {.path = folder / "a"}).cuts();
  qb::quantize_paged(table(), {.path = folder / "b"}, cuts);
  qb::finish_folder(folder.path(), std::vector<std::string>{"a", "b"});
  const auto share = qb::PagedQuantizedMatrix::open(folder.path(), qb::OpenOptions{.part = 2, .parts = 3});
  CHECK((share.first_row() == 5 && share.rows() == 3));
  CHECK(qb::save_lightgbm_dataset(folder / "c", share, qb::LightgbmOptions{.distributed = true}).renamed.empty());
}
