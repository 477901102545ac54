#pragma once

#include <string>
#include <vector>

#include "support/tables.hpp"

namespace bench {

/// How the table is handed over.
enum class Feed : std::uint8_t { row_major, column_major, doubles, small_batches, pinned_host };

struct Workload {
  std::string name;
  TableSpec table;
  double target = 0;  ///< A multiple of XGBoost's rate on the host, G values/s on a GPU; 0 if there is none.
  bool weighted = false;
  bool cuts_given = false;
  std::uint32_t max_bin = 256;
  double max_error = 0.125;
  Feed feed = Feed::row_major;
};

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
      {.name = "tall", .table = tall, .target = 30},
      {.name = "tall-tight", .table = tall, .target = 20, .max_error = 1.0 / 32},
      {.name = "tall-weighted", .table = tall, .target = 20, .weighted = true},
      {.name = "tall-cuts-given", .table = tall, .target = 50, .cuts_given = true},
      {.name = "tall-messy", .table = {tall.rows, tall.cols, Values::messy}, .target = 20},
      {.name = "wide", .table = {100'000, 1000}, .target = 20},
      {.name = "csr", .table = {1'000'000, 5000, Values::plain, 40}, .target = 10},
      {.name = "one-column", .table = {64'000'000, 1}, .target = 30},
      {.name = "wide-short", .table = {50'000, 1000}},
  };
  add_cliffs(list, tall);
  return list;
}

inline std::vector<Workload> gpu_workloads() {
  const TableSpec tall{1U << 23U, 128};
  std::vector<Workload> list{
      {.name = "tall", .table = tall, .target = 100},
      {.name = "tall-weighted", .table = tall, .target = 60, .weighted = true},
      {.name = "tall-cuts-given", .table = tall, .target = 350, .cuts_given = true},
      {.name = "tall-pinned", .table = tall, .feed = Feed::pinned_host},
      {.name = "tall-messy", .table = {tall.rows, tall.cols, Values::messy}, .target = 40},
      {.name = "narrow", .table = {1U << 25U, 32}, .target = 100},
      {.name = "wide", .table = {1U << 18U, 2048}, .target = 30},
      {.name = "small", .table = {1U << 20U, 32}, .target = 15},
      {.name = "csr", .table = {1'000'000, 5000, Values::plain, 40}},
  };
  add_cliffs(list, tall);
  return list;
}

}  // namespace bench
