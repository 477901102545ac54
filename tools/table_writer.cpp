// A stored matrix's bins as a table, a block of rows at a time.

module;
#include <algorithm>
#include <charconv>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "command.hpp"
#include "progress.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

/// A block of so many cells stays in cache.
constexpr std::uint64_t cached_cells = std::uint64_t{1} << 17U;

template <class T>
std::span<const T> part_of(std::span<const T> values, std::uint64_t first, std::uint64_t count) {
  return values.empty() ? values : values.subspan(first, count);
}

void unpack_rows(const EllpackView page, std::uint64_t first, std::uint64_t rows, std::vector<std::int32_t>& bins) {
  const std::uint64_t width = page.cuts.features;
  bins.assign(rows * width, -1);
  for (std::uint64_t row = 0; row < rows; ++row) {
    page.for_each_present(first + row, [cells = &bins[row * width]](std::uint32_t feature, std::uint32_t bin) {
      cells[feature] = static_cast<std::int32_t>(bin);
    });
  }
}

/// Each ends in a comma.
std::string kept_fields(std::span<const KeptInfo> infos, std::span<const KeptColumn> columns, std::uint64_t row) {
  std::string fields;
  for (std::size_t column = 0; column < infos.size(); ++column) {
    const auto& [numbers, strings] = columns[column];
    if (!strings.empty()) fields += csv_field(strings[row].value_or(""));
    if (strings.empty() && !numbers[row].is_nan()) fields += to_string(numbers[row], infos[column].time);
    fields += ',';
  }
  return fields;
}

}  // namespace

BinTable::BinTable(const PagedQuantizedMatrix& its_matrix, const Command& command)
    : matrix(its_matrix), command_(&command) {
  for (std::uint32_t f = 0; f < matrix.features(); ++f) names.push_back(feature_name(matrix.cuts(), f));
  for (const KeptInfo& kept : matrix.kept_infos()) add_name(kept.name);
}

const std::string& BinTable::add_name(std::string name) {
  while (std::ranges::count(names, name) != 0) name += '_';
  return names.emplace_back(std::move(name));
}

void BinTable::for_each_block(std::uint64_t cells, const std::function<void(const BinBlock&)>& write) const {
  std::uint64_t block_rows = std::max<std::uint64_t>(cells / matrix.features(), 1);
  if (command_->batch_rows != 0) block_rows = std::min(block_rows, command_->batch_rows);
  ProgressBar bar(command_->quiet || command_->output == "-");
  std::vector<std::int32_t> bins;
  for (std::uint64_t index = 0; const auto& page : matrix.pages()) {
    const auto metadata = matrix.metadata_pages()[index];
    const auto kept = matrix.kept_pages()[index++];
    const std::uint64_t targets = metadata->targets();
    const bool weighted = !metadata->weights().empty() || !metadata->group_weights().empty();
    const std::vector<double> weights = weighted ? metadata->row_weights() : std::vector<double>();
    std::vector<std::int64_t> groups;
    for (std::size_t group = 0; const std::int64_t id : metadata->group_ids())
      groups.resize(metadata->group_offsets()[++group], id);
    for (std::uint64_t first = 0; first < page->rows(); first += block_rows) {
      const std::uint64_t rows = std::min(block_rows, page->rows() - first);
      unpack_rows(page->view(), first, rows, bins);
      write({first, rows, bins, part_of(metadata->labels(), first * targets, rows * targets),
             part_of<double>(weights, first, rows), part_of<std::int64_t>(groups, first, rows), *kept});
    }
    const std::uint64_t done = page->first_row() + page->rows() - matrix.first_row();
    bar.update("exporting", done, done, matrix.rows());
  }
}

void write_csv(BinTable& table, const ByteSink& sink) {
  constexpr std::size_t longest_cell = 12;
  const std::size_t width = table.matrix.features();
  const std::span<const KeptInfo> infos = table.matrix.kept_infos();
  std::string text;
  for (const std::string& name : table.names) text += csv_field(name) + ',';
  text.back() = '\n';
  sink(text);
  table.for_each_block(cached_cells, [&](const BinBlock& block) {
    std::size_t used = 0;
    for (std::uint64_t row = 0; row < block.rows; ++row) {
      const std::string kept = kept_fields(infos, block.kept, block.first + row);
      const std::size_t most = used + width * longest_cell + kept.size();
      if (text.size() < most) text.resize(2 * most);
      char* end = text.data() + used;
      for (const std::int32_t bin : block.bins.subspan(row * width, width)) {
        end = std::to_chars(end, end + longest_cell, bin).ptr;
        *end++ = ',';
      }
      end = std::ranges::copy(kept, end).out;
      end[-1] = '\n';
      used = static_cast<std::size_t>(end - text.data());
    }
    sink({text.data(), used});
  });
}

void write_npy(BinTable& table, const ByteSink& sink) {
  const Cuts& cuts = table.matrix.cuts();
  bool narrow = true;
  for (std::uint32_t f = 0; f < cuts.features(); ++f)
    narrow &= cuts.bins(f) <= std::numeric_limits<std::int16_t>::max();
  sink(npy_header(narrow ? "<i2" : "<i4", table.matrix.rows(), cuts.features()));
  std::vector<std::int16_t> narrowed;
  table.for_each_block(cached_cells, [&](const BinBlock& block) {
    if (narrow) narrowed.assign(block.bins.begin(), block.bins.end());
    sink(narrow ? bytes_of(narrowed) : bytes_of(block.bins));
  });
}

std::string npy_header(std::string_view type, std::uint64_t rows, std::uint64_t cols) {
  using namespace std::string_literals;
  // Signature, version 1.0, and the length of the description, which is padded so that the data starts at byte 128.
  const std::string description =
      formatted("{{'descr': '{}', 'fortran_order': False, 'shape': ({}, {}), }}", type, rows, cols);
  return "\x93NUMPY\x01\x00\x76\x00"s + formatted("{:<117}\n", description);
}

}  // namespace quantbin::tool
