module;
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <future>
#include <initializer_list>
#include <memory>
#include <optional>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

namespace quantbin::detail {
namespace {

constexpr std::size_t page_entry_bytes = 29;
constexpr std::size_t least_label_bytes = 16;
constexpr std::size_t least_part_bytes = 24;
constexpr std::uint32_t manifest_version = 3;

/// The place of `group_ids` in `parts_in`. The format fixes that order.
constexpr std::size_t groups_part = 4;

std::vector<std::uint64_t> parts_in(const RowArrays& arrays) {
  const auto has = [](const auto& part) -> std::uint64_t { return part.empty() ? 0 : 1; };
  return {arrays.targets,        arrays.outputs,           has(arrays.weights), has(arrays.label_lower_bounds),
          has(arrays.group_ids), has(arrays.group_weights)};
}

void put_page(ByteWriter& out, const PageInfo& page) {
  out.put(page.extent.rows);
  out.put(page.extent.unseen);
  out.put(page.format.layout);
  out.put(page.format.bits);
  out.put(page.format.stride);
  out.put(page.format.null_symbol);
}

PageInfo get_page(ByteReader& in) {
  return {.extent = {.rows = in.get<std::uint64_t>(), .unseen = in.get<std::uint64_t>()},
          .format = {in.get_enum(EllpackLayout::sparse_zero), in.get<std::uint32_t>(), in.get<std::uint32_t>(),
                     in.get<std::uint32_t>()}};
}

LabelInfo get_label(ByteReader& in) { return {std::string(in.get_text()), in.get_strings()}; }

void put_kept_info(ByteWriter& out, const KeptInfo& kept) {
  out.put_array(kept.name);
  out.put_flag(kept.domain.has_value());
  out.put(kept.domain.value_or(Domain::f32));
  out.put(kept.time);
}

KeptInfo get_kept_info(ByteReader& in) {
  std::string name(in.get_text());
  const bool numbers = in.get_flag();
  const Domain domain = in.get_enum(Domain::u64);
  return {std::move(name), numbers ? std::optional(domain) : std::nullopt, in.get_enum(TimeKind::duration)};
}

void put_part(ByteWriter& out, const PartInfo& part) {
  out.put_array(part.name);
  out.put(part.rows);
  out.put(part.checksum);
}

std::vector<PartInfo> get_parts(ByteReader& in) {
  std::uint64_t room = std::uint64_t{1} << 62U;
  return in.get_each(least_part_bytes, [&] {
    PartInfo part{std::string(in.get_text()), in.get<std::uint64_t>(), in.get<std::uint64_t>()};
    require_sound(is_part_name(part.name) && part.rows <= room, "a part's name or size is out of range");
    room -= part.rows;
    return part;
  });
}

void put_row_arrays(ByteWriter& out, const RowArrays& arrays) {
  for (const std::uint64_t count : {arrays.rows, arrays.targets, arrays.outputs}) out.put(count);
  for (const auto* part : {&arrays.labels, &arrays.base_margins, &arrays.weights, &arrays.label_lower_bounds,
                           &arrays.label_upper_bounds}) {
    out.put_array(*part);
  }
  out.put_array(arrays.group_offsets);
  out.put_array(arrays.group_ids);
  out.put_array(arrays.group_weights);
}

RowArrays get_row_arrays(ByteReader& in) {
  return {in.get<std::uint64_t>(),       in.get<std::uint64_t>(),      in.get<std::uint64_t>(), in.get_array<double>(),
          in.get_array<double>(),        in.get_array<double>(),       in.get_array<double>(),  in.get_array<double>(),
          in.get_array<std::uint64_t>(), in.get_array<std::int64_t>(), in.get_array<double>()};
}

bool has_distinct_classes(const LabelInfo& label) {
  return std::set<std::string_view>(label.classes.begin(), label.classes.end()).size() == label.classes.size();
}

/// Why these rows' labels are not as described; empty if they are.
std::string find_bad_label(std::span<const LabelInfo> labels, const Metadata& rows, std::uint64_t first_row) {
  if (!labels.empty() && labels.size() != rows.targets()) {
    return message("{} labels are described, but each row has {}", labels.size(), rows.targets());
  }
  for (std::size_t label = 0; label < labels.size(); ++label) {
    const std::size_t classes = labels[label].classes.size();
    for (std::uint64_t row = 0; classes != 0 && row < rows.rows(); ++row) {
      const double value = rows.labels()[row * labels.size() + label];
      if (value >= 0 && value < static_cast<double>(classes) && value == std::floor(value)) continue;
      return message("row {} has label {}, which is not one of its {} classes", first_row + row, value, classes);
    }
  }
  return {};
}

/// The members of `OutsideCount` that a section holds after each feature's number.
using OutsideFields = std::initializer_list<std::uint64_t OutsideCount::*>;

void put_outside(ByteWriter& out, const Directory& directory) {
  const auto put = [&](Section tag, OutsideFields fields, bool even_if_empty) {
    std::vector<OutsideCount> listed = directory.outside.features;
    std::erase_if(listed, [&](const OutsideCount& own) {
      return std::ranges::all_of(fields, [&](auto field) { return own.*field == 0; });
    });
    if (listed.empty() && !even_if_empty) return;
    out.put_section(tag, [&](ByteWriter& section) {
      section.put_each(listed, [&](const OutsideCount& own) {
        section.put(own.feature);
        for (const auto field : fields) section.put(own.*field);
      });
    });
  };
  if (directory.outside.unseen_known && !only_feature_with_unseen(directory.cuts))
    put(Section::unseen_counts, {&OutsideCount::unseen}, false);
  // An empty list tells this file from one of a release that did not count.
  if (directory.outside.range_known) put(Section::range_counts, {&OutsideCount::below, &OutsideCount::above}, true);
}

std::vector<OutsideCount> get_outside(ByteReader& in, OutsideFields fields) {
  std::uint64_t next = 0;
  return in.get_each(sizeof(std::uint32_t) + fields.size() * sizeof(std::uint64_t), [&] {
    OutsideCount own{.feature = in.get<std::uint32_t>()};
    require_sound(own.feature >= next, "its counts by feature are out of order");
    next = std::uint64_t{own.feature} + 1;
    for (const auto field : fields) own.*field = in.get<std::uint64_t>();
    return own;
  });
}

void put_directory(ByteWriter& out, const Directory& directory, std::uint32_t version) {
  put_cuts(out, directory.cuts, version);
  out.put(directory.first_row);
  out.put_array(directory.parts);
  out.put_each(directory.pages, [&](const PageInfo& page) { put_page(out, page); });
  out.put_each(directory.labels, [&](const LabelInfo& label) {
    out.put_array(label.name);
    out.put_strings(label.classes);
  });
  out.put_notes(directory.cuts.index_base(), internals(directory.cuts).notes);
  put_outside(out, directory);
  if (!directory.kept.empty()) {
    out.put_section(Section::kept_columns, [&](ByteWriter& section) {
      section.put_each(directory.kept, [&](const KeptInfo& kept) { put_kept_info(section, kept); });
    });
  }
  if (const auto& files = directory.files) {
    out.put_section(Section::folder_parts, [&](ByteWriter& section) {
      section.put_each(*files, [&](const PartInfo& part) { put_part(section, part); });
    });
  }
  if (directory.bin_counts.empty()) return;
  // Written in place, since it may be large.
  out.put(Section::bin_counts);
  out.put<std::uint64_t>((directory.bin_counts.size() + 1) * sizeof(std::uint64_t));
  out.put_array(directory.bin_counts);
}

/// A file of an earlier release has its labels' classes only in the directory. As a reference, it must bring them too.
Cuts with_classes(const Cuts& cuts, std::span<const LabelInfo> labels) {
  TableNotes notes = internals(cuts).notes;
  if (!notes.reading.empty() || std::ranges::all_of(labels, [](const LabelInfo& own) { return own.classes.empty(); }))
    return cuts;
  for (std::size_t label = 0; label < labels.size(); ++label) {
    notes.reading["labels"].push_back(labels[label].name);
    notes.reading[message("classes/{}", label)] = labels[label].classes;
  }
  return with_notes(cuts, std::move(notes));
}

Directory get_directory(ByteReader in) {
  Directory directory{get_cuts(in)};
  directory.first_row = in.get<std::uint64_t>();
  directory.parts = in.get_array<std::uint64_t>();
  directory.pages = in.get_each(page_entry_bytes, [&] { return get_page(in); });
  directory.labels = in.get_each(least_label_bytes, [&] { return get_label(in); });
  OutsideCounts unseen{.range_known = false};
  OutsideCounts range;
  in.finish([&](Section tag, ByteReader& section) {
    if (tag == Section::bin_counts) {
      directory.bin_counts = section.get_array<std::uint64_t>();
    } else if (tag == Section::kept_columns) {
      directory.kept = section.get_each(11, [&] { return get_kept_info(section); });
    } else if (tag == Section::folder_parts) {
      require_sound(directory.pages.empty(), "a manifest has pages of its own");
      directory.files = get_parts(section);
    } else if (tag == Section::unseen_counts) {
      unseen.features = get_outside(section, {&OutsideCount::unseen});
    } else if (tag == Section::range_counts) {
      range.features = get_outside(section, {&OutsideCount::below, &OutsideCount::above});
      unseen.range_known = true;
    } else {
      return false;
    }
    return true;
  });
  unseen.unseen_known = !unseen.features.empty() || std::ranges::all_of(directory.pages, [](const PageInfo& page) {
    return page.extent.unseen == 0;
  });
  directory.outside.add(unseen);
  directory.outside.add(range);
  directory.cuts = with_classes(in.with_notes(directory.cuts), directory.labels);
  return directory;
}

/// Whether there is a count for each bin, and no feature has more rows than the table.
bool are_possible(std::span<const std::uint64_t> counts, const Cuts& cuts, std::uint64_t rows) {
  if (counts.size() != cuts.total_bins()) return false;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    std::uint64_t left = rows;
    for (const std::uint64_t count : counts.subspan(cuts.offsets()[f], cuts.bins(f))) {
      if (count > left) return false;
      left -= count;
    }
  }
  return true;
}

PageStores all_in(PageStore store) {
  auto shared = std::make_shared<const PageStore>(std::move(store));
  return {shared->file().name(), shared->file().size(), [shared](std::uint64_t) { return shared; }};
}

}  // namespace

void save_manifest(const std::string& path, const Directory& directory) {
  OutputFile output(path);
  PageStore store = PageStore::create(internals(output).duplicate(), manifest_version);
  store.finish({}, [&](ByteWriter& out) { put_directory(out, directory, manifest_version); });
  output.commit();
}

std::vector<std::byte> encode_metadata(const RowArrays& arrays) {
  ByteWriter out;
  put_row_arrays(out, arrays);
  return out.take();
}

Metadata decode_metadata(std::span<const std::byte> bytes) {
  ByteReader in(bytes);
  RowArrays arrays = get_row_arrays(in);
  in.finish();
  try {
    return Metadata(std::move(arrays));
  } catch (const DataError& error) {
    throw_damaged(error.what());
  }
}

std::shared_ptr<const QuantizedFile> QuantizedFile::open(File file) {
  return naming_file(std::string(file.name()), [&] {
    std::vector<Block> blocks;
    std::vector<std::byte> directory;
    PageStore store = PageStore::open(std::move(file), blocks, directory);
    Directory contents = get_directory(ByteReader(directory, store.version()));
    return std::make_shared<const QuantizedFile>(all_in(std::move(store)), std::move(blocks), std::move(contents),
                                                 false);
  });
}

QuantizedFile::QuantizedFile(PageStores its_stores, std::vector<Block> its_blocks, Directory its_directory,
                             bool trusted)
    : stores_(std::move(its_stores)),
      blocks_(std::move(its_blocks)),
      directory_(std::move(its_directory)),
      extent_{.first_row = directory_.first_row},
      checked_(pages().size()) {
  require_sound(std::ranges::all_of(labels(), has_distinct_classes), "a label has one class twice");
  require_sound(blocks_.size() == 2 * pages().size(), "its pages do not match its blocks");
  require_sound(extent_.first_row < std::uint64_t{1} << 63U, "its first row is out of range");
  for (std::size_t index = 0; index < pages().size(); ++index) {
    PageInfo& page = directory_.pages[index];
    const bool known = index != 0 && page.format == pages()[index - 1].format;
    require_sound(known || page.format == ellpack_format(cuts(), shape_of(page.format)),
                  "a page's format does not fit the cuts");
    page.offset = blocks_[2 * index].offset;
    page.bytes = blocks_[2 * index].size;
    require_sound(page.extent.rows != 0 && page.extent.rows <= max_page_rows &&
                      page.bytes == page.format.words(page.extent.rows) * sizeof(std::uint32_t) &&
                      page.extent.unseen <= page.extent.rows * cuts().features(),
                  "a page's size does not fit its rows");
    page.extent.first_row = extent_.first_row + extent_.rows;
    extent_.rows += page.extent.rows;
    extent_.unseen += page.extent.unseen;
    largest_page_ = std::max(largest_page_, page.bytes);
    checked_[index] = trusted;
  }
  require_sound(bin_counts().empty() || are_possible(bin_counts(), cuts(), extent_.rows),
                "its counts do not fit its bins and rows");
  for (const OutsideCount& own : directory_.outside.features) {
    require_sound(own.feature < cuts().features() && std::max({own.unseen, own.below, own.above}) <= extent_.rows,
                  "its unseen categories or its cells beyond the range do not fit its rows");
  }
  extent_.outside = std::make_shared<const OutsideCounts>(std::move(directory_.outside));
  const auto of_page =
      pages().size() == 1 ? extent_.outside : std::make_shared<const OutsideCounts>(extent_.outside->of_part());
  for (PageInfo& page : directory_.pages) page.extent.outside = of_page;
}

bool QuantizedFile::has_groups() const {
  return directory_.parts.size() > groups_part && directory_.parts[groups_part] != 0;
}

void QuantizedFile::read_words(std::uint64_t page, std::uint32_t* words) const {
  const auto store = stores_.of_page(page);
  naming_file(store->file().name(), [&] {
    const PageInfo& info = pages()[page];
    store->read(blocks_[2 * page], {reinterpret_cast<std::byte*>(words), info.bytes});
    if (!checked_[page]) check_symbols({words, info.format, info.extent.rows, 0, cuts().view()});
    checked_[page] = true;
  });
}

Metadata QuantizedFile::read_metadata(std::uint64_t page) const {
  const auto store = stores_.of_page(page);
  return naming_file(store->file().name(), [&] {
    Metadata metadata = decode_metadata(store->read(blocks_[2 * page + 1]));
    require_sound(metadata.rows() == pages()[page].extent.rows && parts_in(metadata.arrays()) == directory_.parts,
                  "a page's labels and weights do not match its rows");
    const std::string fault = find_bad_label(labels(), metadata, pages()[page].extent.first_row);
    require_sound(fault.empty(), fault);
    return metadata;
  });
}

std::vector<KeptColumn> QuantizedFile::read_kept(std::uint64_t page) const {
  if (kept().empty()) return {};
  const auto store = stores_.of_page(page);
  return naming_file(store->file().name(), [&] {
    const std::vector<std::byte> bytes = store->read(blocks_[2 * page + 1]);
    ByteReader in(bytes);
    get_row_arrays(in);
    std::vector<KeptColumn> columns;
    in.finish([&](Section tag, ByteReader& section) {
      if (tag == Section::kept_columns) columns = decode_kept(section, kept(), pages()[page].extent.rows);
      return tag == Section::kept_columns;
    });
    require_sound(!columns.empty(), "a page lacks its kept columns");
    return columns;
  });
}

struct QuantizedWriter::State {
  explicit State(const StoreOptions& options)
      : output(options.path.empty() ? nullptr : std::make_unique<OutputFile>(options.path)),
        file(output ? internals(*output).duplicate() : File::scratch(options.scratch)),
        labels(options.labels) {
    if (!std::ranges::all_of(labels, has_distinct_classes)) throw UsageError("a label has one class twice");
  }

  void wait() {
    if (pending.valid()) pending.get();
  }

  void write(const Ellpack<Host>& page, const Metadata& metadata, const std::vector<std::byte>& kept_cells) {
    if (const std::string fault = find_bad_label(directory->labels, metadata, page.first_row()); !fault.empty()) {
      throw DataError(fault);
    }
    blocks.push_back(store->append(std::as_bytes(page.words())));
    ByteWriter rows;
    put_row_arrays(rows, metadata.arrays());
    if (!kept_cells.empty()) {
      rows.put(Section::kept_columns);
      rows.put_array(kept_cells);
    }
    blocks.push_back(store->append(rows.bytes()));
    directory->pages.push_back({.extent = {.rows = page.rows(), .unseen = page.unseen()}, .format = page.format()});
    directory->outside.add(outside_of(page.extent()));
    directory->parts = parts_in(metadata.arrays());
    if (!output) return;
    store->file().start_sync();
    count(page);
  }

  /// Counts are kept once they are a small part of the file. The pages before that are read back.
  void count(const Ellpack<Host>& page) {
    const std::uint64_t count_bytes = std::uint64_t{page.cuts().total_bins()} * sizeof(std::uint64_t);
    bytes_of_bins += page.words().size_bytes();
    if (bytes_of_bins < std::max<std::uint64_t>(8 * count_bytes, 65'536)) return;
    if (!counter) {
      counter.emplace(page.policy(), page.cuts());
      Buffer<std::uint32_t, Host> words(page.policy());
      for (std::size_t index = 0; index + 1 < directory->pages.size(); ++index) {
        const Block& block = blocks[2 * index];
        const PageInfo& info = directory->pages[index];
        store->read(block,
                    {reinterpret_cast<std::byte*>(words.ensure(block.size / sizeof(std::uint32_t))), block.size});
        counter->add({words.data(), info.format, info.extent.rows, 0, page.cuts().view()});
      }
    }
    counter->add(page.view());
  }

  std::unique_ptr<OutputFile> output;
  File file;                      ///< Until `start` makes a store of it.
  std::vector<LabelInfo> labels;  ///< Until it puts them in the directory.
  std::optional<PageStore> store;
  std::optional<Directory> directory;
  std::vector<Block> blocks;
  std::uint64_t bytes_of_bins = 0;
  std::optional<BinCounter> counter;
  std::future<void> pending;  ///< Last, so that it is waited for first.
};

QuantizedWriter::QuantizedWriter(const StoreOptions& options) : state_(std::make_unique<State>(options)) {}
QuantizedWriter::~QuantizedWriter() = default;

void QuantizedWriter::start(const Cuts& cuts) {
  state_->store.emplace(PageStore::create(std::move(state_->file), version_for(cuts)));
  state_->directory.emplace(Directory{.cuts = cuts, .labels = std::move(state_->labels)});
}

void QuantizedWriter::add(Ellpack<Host> page, Metadata metadata, std::vector<std::byte> kept_cells) {
  state_->wait();
  state_->pending = std::async(std::launch::async, &State::write, state_.get(), std::move(page), std::move(metadata),
                               std::move(kept_cells));
}

void QuantizedWriter::finish(std::uint64_t first_row, std::vector<KeptInfo> kept) {
  state_->wait();
  Directory& directory = *state_->directory;
  PageStore& store = *state_->store;
  directory.first_row = first_row;
  directory.kept = std::move(kept);
  if (state_->counter) directory.bin_counts = state_->counter->counts();
  store.finish(state_->blocks, [&](ByteWriter& out) { put_directory(out, directory, store.version()); });
}

std::shared_ptr<const QuantizedFile> QuantizedWriter::commit() {
  auto file = std::make_shared<const QuantizedFile>(all_in(std::move(*state_->store)), std::move(state_->blocks),
                                                    std::move(*state_->directory), true);
  if (state_->output) state_->output->commit();
  return file;
}

}  // namespace quantbin::detail
