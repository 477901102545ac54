// Damaged files, and writers that fail or die.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <stop_token>

#include "tables.hpp"

using namespace testing;
using namespace tables;

namespace {

/// Reads all of a file as a trainer would, and says whether every bin was one that the cuts have.
bool bins_are_in_range(const std::string& path) {
  const auto matrix = qb::PagedQuantizedMatrix::open(path);
  matrix.verify();
  bool in_range = true;
  for (const auto& page : matrix.pages({.prefetch = 0})) {
    for (std::uint64_t row = 0; row < page->rows(); ++row) {
      std::uint32_t least = 0;
      page->view().for_each_present(row, [&](std::uint32_t feature, std::uint32_t bin) {
        in_range = in_range && feature >= least && feature < page->features() && bin < page->cuts().bins(feature);
        least = feature + 1;
      });
    }
  }
  return in_range;
}

/// Runs `work` in a child process, and gives its wait status. If `kill_after` is not 0, the child is killed after
/// so many microseconds.
int in_child(const std::function<int()>& work, useconds_t kill_after = 0) {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    alarm(30);
    try {
      std::_Exit(work());
    } catch (...) {
      std::_Exit(99);
    }
  }
  if (kill_after != 0) {
    usleep(kill_after);
    kill(child, SIGKILL);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

void limit_file_size(std::size_t bytes, void (*on_crossing)(int)) {
  std::signal(SIGXFSZ, on_crossing);
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_FSIZE, &limit);
}

/// Gives three rows twice in each pass, and lets a test step in before each batch.
struct Unreliable {
  std::function<void(int, std::vector<float>&)> before_batch;
  std::vector<float> cells{1, 2, 3};
  int calls = 0;

  void reset() {}

  std::optional<Rows> next() {
    before_batch(calls, cells);
    if (++calls % 3 == 0) return std::nullopt;
    return Rows{qb::dense(cells, 3, 1).view()};
  }
};

}  // namespace

TEST_CASE("every truncation and flipped byte of a matrix is refused") {
  const TempFolder folder;
  const std::string sound = read_file(source_path("test/store/fixtures/trees.qbin"));
  const auto refuses = [&](const std::string& bytes) {
    const std::string path = folder.write("t.qbin", bytes);
    const bool refused = is_refused([&] { qb::PagedQuantizedMatrix::open(path).verify(); });
    std::filesystem::remove(path);
    return refused;
  };
  CHECK(!refuses(sound));
  CHECK(refuses(sound + '\0'));
  for (std::size_t at = 0; at < sound.size(); ++at) {
    INFO("byte ", at);
    std::string changed = sound;
    changed[at] = static_cast<char>(changed[at] ^ (1 << (at % 8)));
    CHECK(refuses(sound.substr(0, at)));
    CHECK(refuses(changed));
  }
}

TEST_CASE("with its checksums mended, a changed matrix is refused or stays within its cuts") {
  const TempFolder folder;
  const auto sparse = samples::sparse_table(12, 12, 0.1, 0, 5);
  std::vector<float> wide(260);
  for (std::size_t row = 0; row < 130; ++row) wide[2 * row] = static_cast<float>(row);
  const qb::StoreOptions store{.path = folder / "sound"};
  const auto check_changes = [&](const qb::PagedQuantizedMatrix& matrix, qb::EllpackLayout layout) {
    REQUIRE(matrix.page_infos()[0].format.layout == layout);
    const std::string sound = read_file(store.path);
    REQUIRE((with_checksums_mended(sound) == sound));
    std::size_t bad_pages = 0;
    for (std::size_t at = 0; at < sound.size(); ++at) {
      INFO("byte ", at);
      std::string changed = sound;
      changed[at] = static_cast<char>(changed[at] ^ (at % 2 == 0 ? 0xff : 0x82));
      const std::string path = folder.write("changed", with_checksums_mended(changed));
      const bool refused = is_refused([&] { CHECK(bins_are_in_range(path)); });
      bad_pages += refused && at >= 64 && at < 64 + matrix.page_infos()[0].bytes ? 1 : 0;
      std::filesystem::remove(path);
    }
    CHECK(bad_pages > 0);
  };
  const std::vector<float> uneven{1, 1, 2, 1, 3, 1, 4, 2, 5, 2, 1, std::nanf("")};
  check_changes(qb::quantize_paged(trees(), store, qb::quantize(trees(), {.missing = {1, 2}}).cuts()),
                qb::EllpackLayout::dense_with_missing);
  check_changes(qb::quantize_paged(qb::dense(uneven.data(), 5, 2), store), qb::EllpackLayout::dense);
  check_changes(qb::quantize_paged(qb::dense(wide, 130, 2), store), qb::EllpackLayout::dense);
  check_changes(qb::quantize_paged(batches_of(sparse, 12, 1), store), qb::EllpackLayout::sparse);
  check_changes(qb::quantize_paged(batches_of(sparse, 12, 1), store, {.absent = qb::Absent::zero}),
                qb::EllpackLayout::sparse_zero);
}

TEST_CASE("a failure in the background surfaces at the read of its page") {
  const TempFolder folder;
  const auto matrix = qb::quantize_paged(trees(), {.path = folder / "t.qbin", .page_bytes = 1});
  std::filesystem::resize_file(folder / "t.qbin", matrix.page_infos()[2].offset);
  auto at = matrix.pages({.prefetch = 4}).begin();
  CHECK((*at)->first_row() == 0);
  CHECK((*++at)->first_row() == 1);
  CHECK_REFUSED(*++at, qb::FormatError, "t.qbin: the stored data is damaged");
}

TEST_CASE("a kill or a full disk at any point leaves the old file, the new one or none") {
  const TempFolder folder;
  const std::string path = folder / "t.qbin";
  const auto write = [&] {
    qb::quantize_paged(qb::Host::with_threads(1), trees(), {.path = path, .page_bytes = 140});
    return 0;
  };
  write();
  const std::string whole = read_file(path);
  for (const bool replacing : {false, true}) {
    std::filesystem::remove(path);
    if (replacing) folder.write("t.qbin", "old");
    for (std::size_t left = 1; left <= whole.size(); left += 53) {
      const int killed = in_child([&] {
        limit_file_size(whole.size() - left, [](int) { std::raise(SIGKILL); });
        return write();
      });
      const int full = in_child([&] {
        limit_file_size(whole.size() - left, SIG_IGN);
        try {
          return write();
        } catch (const qb::IoError& error) {
          return std::string_view(error.what()).starts_with("cannot write " + path) ? 7 : 8;
        }
      });
      CHECK(WTERMSIG(killed) == SIGKILL);
      CHECK(WEXITSTATUS(full) == 7);
      CHECK(files_in(folder) == (replacing ? 1 : 0));
    }
  }
  CHECK(read_file(path) == "old");
  for (useconds_t delay = 100; delay < 20'000; delay += delay / 4) {
    in_child(write, delay);
    CHECK((read_file(path) == "old" || read_file(path) == whole));
  }
}

TEST_CASE("a source that fails, changes or is stopped leaves the old file") {
  const TempFolder folder;
  const qb::StoreOptions store{.path = folder.write("t.qbin", "old"), .page_bytes = 1};
  for (int failing = 0; failing < 6; ++failing) {
    const auto fail = [failing](int call, std::vector<float>&) {
      if (call == failing) throw std::logic_error("unplugged");
    };
    CHECK_REFUSED(qb::quantize_paged(Unreliable{fail}, store), std::logic_error, "unplugged");
  }
  const auto change = [](int call, std::vector<float>& cells) { cells[0] = call < 4 ? 1.0F : 2.0F; };
  CHECK_REFUSED(qb::quantize_paged(Unreliable{change}, store), qb::DataError, "other values");
  std::stop_source stop;
  const auto request_stop = [&](int call, std::vector<float>&) { return call == 4 && stop.request_stop(); };
  CHECK_THROWS_AS(qb::quantize_paged(Unreliable{request_stop}, store, {.control = {.stop = stop.get_token()}}),
                  qb::Cancelled);
  CHECK(read_file(store.path) == "old");
  CHECK(files_in(folder) == 1);
}

TEST_CASE("an output file appears on commit, follows a link and keeps the old file's permissions") {
  namespace fs = std::filesystem;
  const TempFolder folder;
  fs::permissions(folder.write("real", "old"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real", folder / "link");
  qb::OutputFile out(folder / "link");
  out.write("new");
  CHECK(read_file(folder / "real") == "old");
  out.commit();
  CHECK(read_file(folder / "real") == "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK((fs::status(folder / "real").permissions() & fs::perms::others_read) == fs::perms::none);
  CHECK(files_in(folder) == 2);
  fs::remove(folder / "real");
  qb::OutputFile(folder / "link").commit();
  CHECK(fs::is_regular_file(folder / "real"));
  fs::create_symlink("loop", folder / "loop");
  CHECK_REFUSED(qb::OutputFile(folder / "loop"), qb::IoError, "symbolic links");
  CHECK_REFUSED(qb::OutputFile(folder.path()), qb::IoError, "not a regular file");
  CHECK_REFUSED(qb::OutputFile(folder / "absent/file"), qb::IoError, "absent/file: No such file");
  CHECK_REFUSED(qb::quantize_paged(trees(), {.scratch = folder / "absent"}), qb::IoError, "a scratch file in");
}

TEST_CASE("pages that give one group two weights are damaged") {
  const TempFolder folder;
  const std::vector<float> values(64, 1);
  const std::vector<int> groups(64, 7);
  const double weight = 3.25;
  const qb::PagedQuantizedMatrix written =
      qb::quantize_paged(qb::dense(values, 64, 1).with_groups(groups), {.path = folder / "a.qbin", .page_bytes = 64},
                         qb::Options{.group_weights = {weight}});
  REQUIRE(written.page_infos().size() > 1);
  std::string bytes = read_file(folder / "a.qbin");
  bytes.at(bytes.find(std::string_view(reinterpret_cast<const char*>(&weight), sizeof(weight)))) = 1;
  const std::string path = folder.write("b.qbin", with_checksums_mended(bytes));
  CHECK_REFUSED(qb::PagedQuantizedMatrix::open(path).metadata(), qb::FormatError, "contradict");
}
