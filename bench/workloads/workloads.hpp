#pragma once

#include <string>
#include <utility>
#include <vector>

#include "support/tables.hpp"

namespace bench {

/// How the table is handed over.
enum class Feed : std::uint8_t {
  row_major,
  column_major,
  doubles,
  small_batches,
  pinned_host,
  replayed,          ///< Row-major, from a reader that is not `stable`, so that its passes are compared.
  replayed_columns,  ///< The same as Arrow holds it: doubles, the narrowest integers, and validity bitmaps.
};

struct Workload {
  std::string name;
  TableSpec table;
  double target = 0;  ///< A multiple of XGBoost's rate on the host, G values/s on a GPU; 0 if there is none.
  bool weighted = false;
  bool cuts_given = false;
  std::uint32_t max_bin = 256;
  double max_error = 0.125;
  Feed feed = Feed::row_major;
  std::size_t batches = 1;  ///< Of a replayed table.
  bool exact = false;

  [[nodiscard]] bool is_real_shape() const { return name.starts_with("real-"); }

  /// The first row of a batch, or the end.
  [[nodiscard]] std::size_t first_row(std::size_t batch) const { return table.rows * batch / batches; }

  /// What a rate counts: every cell of a replayed table, and otherwise the present ones.
  [[nodiscard]] double values(const Table& data) const {
    return static_cast<double>(feed >= Feed::replayed ? data.values.size() : data.present);
  }
};

/// Tables shaped like the field's public benchmarks, whole and in 32 batches. The host takes a quarter of the rows.
inline void add_real_shapes(std::vector<Workload>& list, bool on_host) {
  const std::vector<std::pair<std::string, TableSpec>> shapes{{"plain", {1U << 23U, 32, Values::normal_and_skewed}},
                                                              {"higgs", {11'000'000, 28, Values::higgs}},
                                                              {"airline", {40'000'000, 13, Values::airline}},
                                                              {"covtype", {581'000, 54, Values::covtype}},
                                                              {"year", {515'000, 90, Values::normal}},
                                                              {"epsilon", {200'000, 2000, Values::normal}},
                                                              {"bosch", {400'000, 968, Values::bosch}},
                                                              {"criteo", {10'000'000, 39, Values::criteo}}};
  const auto add = [&](const std::string& name, TableSpec table, Feed feed, std::size_t batches) {
    table.rows /= on_host ? 4 : 1;
    list.push_back({.name = name, .table = table, .feed = feed, .batches = batches});
  };
  for (const auto& [name, table] : shapes) {
    add("real-" + name, table, Feed::replayed, 1);
    add("real-" + name + "-32", table, Feed::replayed, 32);
    if (on_host) add("columns-" + name + "-32", table, Feed::replayed_columns, 32);
  }
  add("drift-32", {1U << 23U, 32, Values::drifting}, Feed::replayed, 32);
}

/// Variations on the tall table that must not be far slower than it.
inline void add_cliffs(std::vector<Workload>& list, TableSpec tall) {
  const auto with = [tall](Values values) { return TableSpec{tall.rows, tall.cols, values}; };
  list.insert(list.end(), {
                              {.name = "cliff-bins-16", .table = tall, .max_bin = 16},
                              {.name = "cliff-bins-1024", .table = tall, .max_bin = 1024},
                              {.name = "cliff-bins-65536", .table = tall, .max_bin = 65'536},
                              {.name = "cliff-column-major", .table = tall, .feed = Feed::column_major},
                              {.name = "cliff-doubles", .table = tall, .feed = Feed::doubles},
                              {.name = "cliff-batches-100", .table = tall, .feed = Feed::small_batches},
                              {.name = "cliff-odd-width", .table = {tall.rows, tall.cols - 1}},
                              {.name = "cliff-one-nan", .table = with(Values::one_nan)},
                              {.name = "cliff-sorted", .table = with(Values::sorted)},
                              {.name = "cliff-reversed", .table = with(Values::reversed)},
                              {.name = "cliff-constant", .table = with(Values::constant)},
                              {.name = "cliff-periodic", .table = with(Values::periodic)},
                          });
}

inline std::vector<Workload> host_workloads() {
  const TableSpec tall{4'000'000, 32};
  std::vector<Workload> list{
      {.name = "tall", .table = tall, .target = 90},
      {.name = "tall-tight", .table = tall, .target = 40, .max_error = 1.0 / 32},
      {.name = "tall-weighted", .table = tall, .target = 60, .weighted = true},
      {.name = "tall-cuts-given", .table = tall, .target = 90, .cuts_given = true},
      {.name = "tall-messy", .table = {tall.rows, tall.cols, Values::messy}, .target = 60},
      {.name = "wide", .table = {100'000, 1000}, .target = 50},
      {.name = "csr", .table = {1'000'000, 5000, Values::plain, 40}, .target = 20},
      {.name = "one-column", .table = {64'000'000, 1}, .target = 120},
      {.name = "wide-short", .table = {50'000, 1000}},
  };
  add_real_shapes(list, true);
  add_cliffs(list, tall);
  return list;
}

inline std::vector<Workload> gpu_workloads() {
  const TableSpec tall{1U << 23U, 128};
  std::vector<Workload> list{
      {.name = "tall", .table = tall, .target = 200},
      {.name = "tall-weighted", .table = tall, .target = 160, .weighted = true},
      {.name = "tall-cuts-given", .table = tall, .target = 480, .cuts_given = true},
      {.name = "tall-pinned", .table = tall, .feed = Feed::pinned_host},
      {.name = "tall-messy", .table = {tall.rows, tall.cols, Values::messy}, .target = 120},
      {.name = "narrow", .table = {1U << 25U, 32}, .target = 200},
      {.name = "wide", .table = {1U << 18U, 2048}, .target = 80},
      {.name = "small", .table = {1U << 20U, 32}, .target = 60},
      {.name = "csr", .table = {1'000'000, 5000, Values::plain, 40}, .target = 8},
  };
  add_real_shapes(list, false);
  add_cliffs(list, tall);
  return list;
}

}  // namespace bench
