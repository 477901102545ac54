// Tables whose pages are in several files: a folder of parts, and one worker's share of a folder or a file.

module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/row_parts.hpp>
#include <quantbin/host/host.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

namespace quantbin::detail {
namespace {

namespace fs = std::filesystem;

using SharedFile = std::shared_ptr<const QuantizedFile>;

constexpr const char* manifest_name = "manifest";

std::uint64_t checksum_of_blocks(const QuantizedFile& file) { return checksum(std::as_bytes(file.blocks())); }

std::uint64_t first_row_of(const QuantizedFile& file, std::uint64_t page) {
  return file.pages()[page].extent.first_row - file.extent().first_row;
}

/// The files that hold a table's rows: those that a manifest lists, or else the one. Rows count from the table's first.
class TableFiles {
 public:
  explicit TableFiles(SharedFile head) : head_(std::move(head)), folder_(fs::absolute(head_->name()).parent_path()) {
    if (!listed()) {
      starts_.push_back(head_->extent().rows);
      return;
    }
    for (const PartInfo& part : *listed()) starts_.push_back(starts_.back() + part.rows);
  }

  [[nodiscard]] std::size_t size() const { return starts_.size() - 1; }
  [[nodiscard]] std::uint64_t rows() const { return starts_.back(); }
  [[nodiscard]] std::uint64_t first_row(std::size_t at) const { return starts_[at]; }

  /// `size()` if the row is beyond the table.
  [[nodiscard]] std::size_t holding(std::uint64_t row) const {
    return static_cast<std::size_t>(std::ranges::upper_bound(starts_, row) - starts_.begin()) - 1;
  }

  [[nodiscard]] SharedFile open(std::size_t at) const {
    if (!listed()) return head_;
    const PartInfo& part = (*listed())[at];
    SharedFile file = QuantizedFile::open(File::open(folder_ / part.name));
    if (file->extent().rows != part.rows || checksum_of_blocks(*file) != part.checksum || file->cuts() != head_->cuts())
      throw FormatError(message("{} is not the part that its folder's manifest lists; was it replaced?", file->name()));
    return file;
  }

  /// A folder may have more parts than a process can hold open, so each is opened again for every read.
  [[nodiscard]] PageStores::OfPage store(const QuantizedFile& file) const {
    if (!listed()) return file.stores().of_page;
    return [path = file.name(), version = file.stores().of_page(0)->version()](std::uint64_t) {
      return std::make_shared<const PageStore>(File::open(path), version);
    };
  }

  /// The first row from this one on that does not continue a ranking group, or else the table's end.
  [[nodiscard]] std::uint64_t group_start(std::uint64_t row) const {
    if (row == 0 || row == rows() || !head_->has_groups()) return row;
    std::optional<std::int64_t> previous;
    for (std::size_t at = holding(row - 1); at < size(); ++at) {
      const SharedFile file = open(at);
      for (std::uint64_t page = 0; page < file->pages().size(); ++page) {
        const std::uint64_t first = first_row(at) + first_row_of(*file, page);
        if (first + file->pages()[page].extent.rows < row) continue;
        const Metadata metadata = file->read_metadata(page);
        for (std::size_t group = 0; group < metadata.groups(); ++group) {
          const std::uint64_t start = first + metadata.group_offsets()[group];
          if (start >= row && metadata.group_ids()[group] != previous) return start;
          previous = metadata.group_ids()[group];
        }
      }
    }
    return rows();
  }

 private:
  [[nodiscard]] const std::optional<std::vector<PartInfo>>& listed() const { return head_->directory().files; }

  SharedFile head_;
  fs::path folder_;
  std::vector<std::uint64_t> starts_{0};  ///< Each file's first row, and then the table's end.
};

/// Some adjacent rows of a page, as a scratch file of one page.
SharedFile copy_of_rows(const SharedFile& file, std::uint64_t page, std::uint64_t first, std::uint64_t end) {
  std::vector<std::uint64_t> rows(end - first);
  std::iota(rows.begin(), rows.end(), first);
  EllpackBuilder<Host> bins(file->cuts());
  bins.append(*PagedQuantizedMatrix(file).pages()[page], rows);
  ByteWriter kept;
  encode_kept(kept, file->read_kept(page), rows);
  QuantizedWriter writer({});
  writer.start(file->cuts());
  writer.add(bins.finish(), file->read_metadata(page).subset(rows), kept.take());
  writer.finish(0, file->directory().kept);
  return writer.commit();
}

/// Lists the pages of several files as those of one.
class PageJoiner {
 public:
  PageJoiner(const QuantizedFile& head, std::uint64_t first_row, bool is_share)
      : directory_{.cuts = head.cuts(),
                   .first_row = head.extent().first_row + first_row,
                   .parts = head.directory().parts,
                   .labels = head.directory().labels,
                   .bin_counts = std::vector<std::uint64_t>(head.cuts().total_bins()),
                   .kept = head.directory().kept,
                   .is_share = is_share},
        name_(head.name()) {}

  /// Takes the file's rows from `first` up to `end`, which may lie beyond them.
  void add(const SharedFile& file, const PageStores::OfPage& store, std::uint64_t first, std::uint64_t end) {
    const bool is_whole = first == 0 && end >= file->extent().rows;
    const OutsideCounts& outside = outside_of(file->extent());
    directory_.outside.add(is_whole ? outside : outside.of_part());
    std::vector<std::uint64_t>& counts = directory_.bin_counts;
    if (!is_whole || file->bin_counts().empty()) counts.clear();
    for (std::size_t bin = 0; bin < counts.size(); ++bin) counts[bin] += file->bin_counts()[bin];
    bytes_ += file->size();
    unseen_counted_ = unseen_counted_ && (is_whole || file->extent().unseen == 0);
    for (std::uint64_t page = 0; page < file->pages().size(); ++page) {
      const PageExtent& extent = file->pages()[page].extent;
      const std::uint64_t start = first_row_of(*file, page);
      const std::uint64_t from = std::clamp(first, start, start + extent.rows) - start;
      const std::uint64_t to = std::clamp(end, start, start + extent.rows) - start;
      if (to - from == extent.rows) {
        add_page(*file, page, store);
      } else if (from != to) {
        const SharedFile copy = copy_of_rows(file, page, from, to);
        add_page(*copy, 0, copy->stores().of_page);
      }
    }
  }

  SharedFile finish() && {
    for (PageInfo& page : directory_.pages) page.extent.unseen = unseen_counted_ ? page.extent.unseen : 0;
    PageStores stores{std::move(name_), bytes_,
                      [all = std::move(stores_)](std::uint64_t page) { return all[page](0); }};
    return std::make_shared<const QuantizedFile>(std::move(stores), std::move(blocks_), std::move(directory_), false);
  }

 private:
  void add_page(const QuantizedFile& file, std::uint64_t page, const PageStores::OfPage& store) {
    directory_.pages.push_back(file.pages()[page]);
    blocks_.insert(blocks_.end(), {file.blocks()[2 * page], file.blocks()[2 * page + 1]});
    stores_.push_back(store);
  }

  Directory directory_;
  std::string name_;
  std::uint64_t bytes_ = 0;
  std::vector<Block> blocks_;
  std::vector<PageStores::OfPage> stores_;  ///< For each page, that of the one file that it is in.
  bool unseen_counted_ = true;              ///< Bins do not tell which rows of a file had its unseen cells.
};

/// A column without a cell is described as one of text is.
bool has_kept_cell(const QuantizedFile& file, std::size_t column) {
  if (file.kept()[column].domain) return true;
  for (std::uint64_t page = 0; page < file.pages().size(); ++page) {
    if (std::ranges::any_of(file.read_kept(page)[column].strings, [](const auto& cell) { return cell.has_value(); }))
      return true;
  }
  return false;
}

/// Checks that files are the parts of one table, and describes that table.
class Manifest {
 public:
  explicit Manifest(const QuantizedFile& first)
      : directory_{.cuts = first.cuts(), .labels = first.directory().labels, .kept = first.directory().kept} {}

  void add(const std::string& name, const QuantizedFile& part) {
    if (part.directory().files) throw UsageError(message("{} is a manifest, and not a part", part.name()));
    if (part.cuts() != directory_.cuts)
      throw UsageError(message("{} has other cuts than the first part; quantize all under one reference", part.name()));
    if (part.extent().rows != 0) {
      join_roles(part);
      join_kept(part);
      if (part.has_groups()) check_groups(part);
    }
    rows_ += part.extent().rows;
    parts_.push_back({name, part.extent().rows, checksum_of_blocks(part)});
  }

  void save(const std::string& path) && {
    directory_.files = std::move(parts_);
    save_manifest(path, directory_);
  }

 private:
  /// The first part that has rows sets them.
  void join_roles(const QuantizedFile& part) {
    const Directory& own = part.directory();
    if (rows_ == 0) {
      directory_.parts = own.parts;
      directory_.labels = own.labels;
      directory_.kept = own.kept;
      typed_.resize(own.kept.size());
    }
    if (own.parts != directory_.parts)
      throw DataError(message("{} differs from earlier parts in its labels, weights, groups or margins", part.name()));
    if (own.labels != directory_.labels)
      throw DataError(message("the labels of {} have other names or classes than earlier parts'", part.name()));
    if (!std::ranges::equal(own.kept, directory_.kept, {}, &KeptInfo::name, &KeptInfo::name))
      throw DataError(message("{} has other kept columns than earlier parts", part.name()));
  }

  /// As among the batches of one file, a column is text unless one type of number holds all its cells.
  void join_kept(const QuantizedFile& part) {
    for (std::size_t column = 0; column < typed_.size(); ++column) {
      KeptInfo& all = directory_.kept[column];
      const KeptInfo& own = part.kept()[column];
      const bool known_as_text = typed_[column] && !all.domain && !own.domain;
      if (!known_as_text && !has_kept_cell(part, column)) continue;
      if (!typed_[column]) all = own;
      typed_[column] = true;
      if (all.domain && own.domain && all.time != own.time) {
        throw DataError(
            message(R"(the kept column "{}" of {} holds other kinds of times or numbers than in earlier parts)",
                    own.name, part.name()));
      }
      all.domain = all.domain && own.domain ? common_kept_domain(*all.domain, *own.domain) : std::nullopt;
      if (own.time != TimeKind::none) all.time = own.time;
    }
  }

  void check_groups(const QuantizedFile& part) {
    for (std::uint64_t page = 0; page < part.pages().size(); ++page) {
      const Metadata metadata = part.read_metadata(page);
      std::vector<GroupStart> starts(metadata.groups());
      for (std::size_t group = 0; group < starts.size(); ++group)
        starts[group] = {metadata.group_ids()[group], metadata.group_offsets()[group]};
      groups_.add(groups_.check(std::move(starts), rows_ + first_row_of(part, page)));
    }
  }

  Directory directory_;
  std::vector<PartInfo> parts_;
  std::uint64_t rows_ = 0;
  std::vector<bool> typed_;  ///< Whether each kept column has had a cell.
  GroupIds groups_;
};

}  // namespace

bool is_part_name(std::string_view name) {
  return !name.empty() && name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

File open_stored(const std::string& path) {
  std::error_code unreadable;
  if (!fs::is_directory(path, unreadable)) return File::open(path);
  const fs::path manifest = fs::path(path) / manifest_name;
  const fs::file_status status = fs::status(manifest, unreadable);
  if (fs::is_regular_file(status) || !fs::status_known(status)) return File::open(manifest);
  throw FormatError(message("the folder {} has no manifest, so it is unfinished or holds no quantized table", path));
}

SharedFile open_share(SharedFile head, std::uint32_t part, std::uint32_t parts) {
  if (part >= parts) throw UsageError(message("there is no part {} of {}", part, parts));
  if (parts == 1 && !head->directory().files) return head;
  const TableFiles files(head);
  const auto start_of = [&](std::uint64_t share) {
    return files.group_start(files.rows() / parts * share + files.rows() % parts * share / parts);
  };
  const std::uint64_t first = start_of(part);
  const std::uint64_t end = start_of(std::uint64_t{part} + 1);
  PageJoiner joiner(*head, first, parts != 1);
  for (std::size_t at = files.holding(first); first != end && files.first_row(at) < end; ++at) {
    const SharedFile file = files.open(at);
    const std::uint64_t start = files.first_row(at);
    if (file->extent().rows != 0) joiner.add(file, files.store(*file), std::max(first, start) - start, end - start);
  }
  return std::move(joiner).finish();
}

}  // namespace quantbin::detail

void quantbin::finish_folder(const std::string& folder, std::span<const std::string> names) {
  std::optional<detail::Manifest> manifest;
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (!detail::is_part_name(name) || name == detail::manifest_name || !seen.insert(name).second)
      throw UsageError(detail::message(R"("{}" is listed twice, or is not the name of a part in the folder)", name));
    const auto part = detail::QuantizedFile::open(detail::File::open(std::filesystem::path(folder) / name));
    (manifest ? *manifest : manifest.emplace(*part)).add(name, *part);
  }
  if (!manifest) throw UsageError("a folder needs at least one part");
  std::move(*manifest).save(std::filesystem::path(folder) / detail::manifest_name);
}
