module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.store;

namespace quantbin::detail {
namespace {

/// Lays workers' features end to end.
class ColumnJoiner {
 public:
  void add(int worker, std::uint64_t rows, const CutsData& part) {
    if (all_.types.empty()) {
      first_worker_ = worker;
      rows_ = rows;
      all_ = part;
      return;
    }
    check(worker, rows, part);
    for (const auto& [feature, strings] : part.texts) all_.texts[features() + feature] = strings;
    for (const auto& [feature, time] : part.notes.times) all_.notes.times[features() + feature] = time;
    all_.notes.sparse = all_.notes.sparse && part.notes.sparse;
    all_.names.insert(all_.names.end(), part.names.begin(), part.names.end());
    for (std::size_t f = 0; f < part.types.size(); ++f) all_.append_copies(part, f);
  }

  [[nodiscard]] std::uint32_t features() const { return static_cast<std::uint32_t>(all_.types.size()); }
  [[nodiscard]] Cuts finish() { return Cuts(std::move(all_)); }

 private:
  void check(int worker, std::uint64_t rows, const CutsData& part) const {
    const auto require = [&](bool same, std::string_view option) {
      if (!same) throw UsageError(message("workers {} and {} differ in {}", first_worker_, worker, option));
    };
    require(part.max_bin == all_.max_bin, "max_bin");
    require(std::ranges::is_permutation(part.missing, all_.missing), "their missing values");
    require(part.absent == all_.absent, "what an absent cell means");
    if (rows != rows_) {
      throw DataError(message("in a column split every worker has every row, but worker {} has {} and worker {} has {}",
                              first_worker_, rows_, worker, rows));
    }
    if (part.names.empty() != all_.names.empty()) {
      throw DataError(message("only one of workers {} and {} names its columns", first_worker_, worker));
    }
    if (all_.types.size() + part.types.size() > max_features) {
      throw LimitError(message("the workers have more than {} columns in all", max_features));
    }
  }

  CutsData all_;
  int first_worker_ = 0;
  std::uint64_t rows_ = 0;
};

}  // namespace

ColumnSplit join_cuts(CommunicatorRef world, const std::optional<Cuts>& own, std::uint64_t rows) {
  std::optional<ColumnSplit> split;
  const auto write = [&] {
    ByteWriter out;
    out.put(rows);
    out.put_flag(own.has_value());
    if (own) out.put_array(to_bytes(*own));
    return out.take();
  };
  concatenate(world, write, [&](std::span<const std::byte> bytes) {
    ByteReader in(bytes);
    ColumnJoiner joiner;
    std::uint32_t first_feature = 0;
    for (int worker = 0; worker < world.size(); ++worker) {
      if (worker == world.rank()) first_feature = joiner.features();
      const auto their_rows = in.get<std::uint64_t>();
      if (!in.get_flag()) continue;
      const Cuts theirs = cuts_from_bytes(in.get_bytes(in.get_count(1)));
      joiner.add(worker, their_rows, internals(theirs));
    }
    split = ColumnSplit{joiner.finish(), own, first_feature};
  });
  return *split;
}

}  // namespace quantbin::detail
