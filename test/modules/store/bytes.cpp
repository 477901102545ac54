// Cuts and sketches as bytes and as files.

#include "tables.hpp"

using namespace testing;
using namespace tables;

namespace {

const qb::Options unusual{.max_bin = 8,
                          .max_error = 0.05,
                          .missing = {-1, 99.5},
                          .categorical = {2},
                          .per_feature = {{.feature = 0, .max_bin = 6, .forced_cuts = {2.5}}}};

/// Every truncation and flipped byte is refused. With the checksum mended, a change is refused or harmless.
void check_damage(const Bytes& sound, const std::function<void(const Bytes&)>& use) {
  std::size_t accepted = 0;
  std::size_t refused_on_merit = 0;
  for (std::size_t at = 0; at < sound.size(); ++at) {
    accepted += is_refused([&] { use(Bytes(sound.data(), sound.data() + at)); }) ? 0 : 1;
    for (const std::byte flip : {std::byte{0x01}, std::byte{0xff}}) {
      Bytes changed = sound;
      changed[at] ^= flip;
      accepted += is_refused([&] { use(changed); }) ? 0 : 1;
      mend_checksums(changed);
      refused_on_merit += is_refused([&] { use(changed); }) ? 1 : 0;
    }
  }
  CHECK(accepted == 0);
  CHECK(refused_on_merit > sound.size() / 2);
}

}  // namespace

TEST_CASE("cuts go to a byte buffer and back") {
  const qb::Cuts cuts = qb::quantize(trees(), unusual).cuts();
  const Bytes bytes = qb::to_bytes(cuts);
  const qb::Cuts read = qb::cuts_from_bytes(bytes);
  CHECK((read == cuts));
  CHECK(read.bin(0, 99.5) == M);
  CHECK((qb::to_bytes(read) == bytes));
  const qb::Cuts own = qb::Cuts::from_values({{1.5, 2.5}, {}, {std::int64_t{1} << 60U}}, {.absent = qb::Absent::zero});
  CHECK((qb::cuts_from_bytes(qb::to_bytes(own)) == own));
}

TEST_CASE_TEMPLATE("a saved sketch merges with later rows", P, POLICIES) {
  const TempFolder folder;
  const std::vector<float> cells = samples::table<float>(20'000, 13, 1);
  qb::save(folder / "today.qsk", qb::sketch(make_policy<P>(), qb::dense(cells.data(), 12'000, 13)).snapshot());
  qb::Sketch<P> resumed(make_policy<P>(), qb::load_sketch(folder / "today.qsk"));
  resumed.push(qb::dense(cells.data() + 12'000 * 13, 8'000, 13));
  CHECK(Truth(cells, 13).breach(qb::make_cuts(resumed)) == "");
}

TEST_CASE("a sketch's bytes keep its options, strings and absent zeros") {
  const samples::SparseTable table = samples::sparse_table(300, 9, 0.3, 0, 1);
  for (const qb::SketchSnapshot& sketch :
       {qb::sketch(trees(), unusual).snapshot(),
        qb::sketch(batches_of(table, 9, 3), {.max_bin = 16, .absent = qb::Absent::zero}).snapshot()}) {
    const qb::SketchSnapshot read = qb::sketch_from_bytes(qb::to_bytes(sketch));
    CHECK((qb::make_cuts(qb::Sketch(qb::Host(), read)) == qb::make_cuts(qb::Sketch(qb::Host(), sketch))));
    CHECK(read.rows() == sketch.rows());
    CHECK(read.options().max_error == sketch.options().max_error);
    CHECK((qb::to_bytes(read) == qb::to_bytes(sketch)));
  }
  CHECK(qb::sketch_from_bytes(qb::to_bytes(qb::Sketch<>().snapshot())).features() == 0);
}

TEST_CASE("damaged cuts and sketches are refused") {
  qb::Sketch sketch = qb::sketch(trees(), unusual);
  check_damage(qb::to_bytes(qb::make_cuts(sketch)), [](const Bytes& bytes) {
    const qb::Cuts cuts = qb::cuts_from_bytes(bytes);
    for (std::uint32_t f = 0; f < cuts.features(); ++f) {
      const std::uint32_t bin = cuts.view().bin(f, 9);
      CHECK((bin < cuts.bins(f) || bin == M));
    }
    CHECK(cuts.view().representative(1, 2).as<std::size_t>() < cuts.bins(1));
  });
  check_damage(qb::to_bytes(sketch.snapshot()), [](const Bytes& bytes) {
    const qb::SketchSnapshot read = qb::sketch_from_bytes(bytes);
    try {
      static_cast<void>(qb::make_cuts(qb::Sketch(qb::Host(), read)));
    } catch (const qb::Error& error) {
      throw qb::FormatError(error.what());
    }
  });
}

TEST_CASE("damaged packed summaries are refused, or are valid") {
  const Bytes sound = qb::to_bytes(qb::load_sketch(source_path("test/store/fixtures/packed.qsk")));
  std::size_t refused = 0;
  for (std::size_t at = 0; at < sound.size() - 8; ++at) {
    Bytes cut(sound.data(), sound.data() + at + 8);
    Bytes changed = sound;
    changed[at] ^= std::byte{0xff};
    for (Bytes* bytes : {&cut, &changed}) {
      mend_checksums(*bytes);
      refused += is_refused([&] {
        const qb::SketchSnapshot read = qb::sketch_from_bytes(*bytes);
        CHECK_NOTHROW(read.summaries().validate());
        CHECK(read.summaries().entries.capacity() <= 6 * sound.size());
        CHECK_NOTHROW(static_cast<void>(qb::sketch_from_bytes(qb::to_bytes(read))));
      })
                     ? 1
                     : 0;
    }
  }
  CHECK(refused > sound.size());
}

TEST_CASE("cuts whose representative or rank error is impossible are refused") {
  const qb::Cuts cuts = qb::Cuts::from_values({{-HUGE_VAL, 1.5, 2.5}});
  const Bytes sound = qb::to_bytes(cuts);
  REQUIRE((qb::cuts_from_bytes(sound) == cuts));
  const auto with = [&](std::size_t from_end, auto value) {
    Bytes changed = sound;
    std::memcpy(&changed[changed.size() - from_end], &value, sizeof(value));
    mend_checksums(changed);
    return qb::cuts_from_bytes(changed);
  };
  constexpr std::size_t sections = 32;  // Of codes and of times.
  constexpr std::size_t rank_error = 37 + sections;
  constexpr std::size_t last_representative = 71 + sections;
  CHECK(with(rank_error, 0.5).stats(0).rank_error == 0.5);
  CHECK_REFUSED(with(rank_error, std::nan("")), qb::FormatError, "rank error");
  CHECK((with(last_representative, qb::Scalar(3.0).key).view().representative(0, 3) == 3));
  CHECK_REFUSED(with(last_representative, qb::Scalar(2.0).key), qb::FormatError, "outside its bin");
  CHECK_REFUSED(with(last_representative, qb::Scalar().key), qb::FormatError, "outside its bin");
}

TEST_CASE_TEMPLATE("the cuts of a summary that weighs nothing can be stored", P, POLICIES) {
  const qb::SummaryTable table{{0, 1}, {{7, 0, 0, 0}}, {{.present = 1, .lossy = 1}}, {qb::Domain::u32}};
  qb::Sketch<P> sketch(make_policy<P>());
  sketch.merge(table.view());
  CHECK(qb::cuts_from_bytes(qb::to_bytes(qb::make_cuts(sketch))).stats(0).rank_error == 1);
}

TEST_CASE("a file of another kind or version is refused by name") {
  const TempFolder folder;
  const qb::Cuts cuts = qb::quantize(trees()).cuts();
  Bytes newer = qb::to_bytes(cuts);
  newer[8] = std::byte{4};
  CHECK_REFUSED(qb::cuts_from_bytes(newer), qb::FormatError, "version 4");
  qb::save(folder / "a.cuts", cuts);
  CHECK_REFUSED(qb::load_sketch(folder / "a.cuts"), qb::FormatError, "a.cuts: it holds cuts, not a sketch");
  CHECK_REFUSED(qb::PagedQuantizedMatrix::open(folder / "a.cuts"), qb::FormatError, "not a quantized matrix");
  CHECK_REFUSED(qb::load_cuts(folder.write("a.csv", "x,y\n1,2\n")), qb::FormatError, "a.csv: this is not a quantbin");
  CHECK_REFUSED(qb::load_cuts(folder / "absent"), qb::IoError, "No such file");
  CHECK_REFUSED(qb::load_cuts(folder.path()), qb::FormatError, "no manifest");
}
