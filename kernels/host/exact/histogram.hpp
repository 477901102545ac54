#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <quantbin/algebra/tally.hpp>
#include <vector>

namespace quantbin::host {

/// What exact mode knows of one feature: cells, none empty, in rising order. A cell is *mixed* if it holds more
/// than one distinct value.
class Histogram {
 public:
  Histogram(detail::WeightScale scale, std::pmr::memory_resource* memory) : scale_(scale), words_(memory) {}

  [[nodiscard]] detail::WeightScale scale() const { return scale_; }
  [[nodiscard]] std::size_t size() const { return words_.size() / scale_.cell_words(); }
  [[nodiscard]] const std::uint64_t* cell(std::size_t index) const { return &words_[index * scale_.cell_words()]; }
  [[nodiscard]] std::uint64_t least(std::size_t index) const { return ~cell(index)[detail::CellWord::not_least]; }
  [[nodiscard]] std::uint64_t greatest(std::size_t index) const { return cell(index)[detail::CellWord::greatest]; }
  [[nodiscard]] bool is_mixed(std::size_t index) const { return least(index) != greatest(index); }

  /// Adds `count` zeroed cells, and returns the first.
  std::uint64_t* extend(std::size_t count) {
    words_.resize(words_.size() + count * scale_.cell_words());
    return words_.data() + words_.size() - count * scale_.cell_words();
  }

  void append(const std::uint64_t* cell) { words_.insert(words_.end(), cell, cell + scale_.cell_words()); }
  void reserve(std::size_t cells) { words_.reserve(cells * scale_.cell_words()); }

 private:
  detail::WeightScale scale_;
  std::pmr::vector<std::uint64_t> words_;
};

/// What the rule for cuts makes of a histogram.
struct Verdict {
  std::vector<std::uint64_t> lower;   ///< Each bin's least key. Final if `doubtful` is empty.
  std::vector<std::size_t> doubtful;  ///< The mixed cells whose contents could change the bins, rising.
};

Verdict judge(const Histogram& histogram, std::uint32_t max_bin, std::pmr::memory_resource* memory);

}  // namespace quantbin::host
