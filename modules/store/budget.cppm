/// What paging a table may cost.
export module quantbin.store:budget;

import quantbin.base;
import quantbin.core;

export namespace quantbin {

/// Where pages are written, and what making them may cost.
struct StoreOptions {
  std::string path{};     ///< The `.qbin` file to make. If empty, pages go to a scratch file that goes with the matrix.
  std::string scratch{};  ///< The folder for scratch files. If empty, the system's temporary folder.
  /// The most bytes of host memory to use; 0 is no limit. Crossing it is a `LimitError` that advises a larger one.
  std::uint64_t memory = 0;
  /// The most bytes in a page with its labels and weights, unless one row is larger. At most an eighth of `memory`.
  std::uint64_t page_bytes = std::uint64_t{16} << 20U;
  std::vector<LabelInfo> labels{};  ///< Stored with the table. Empty, or one for each of a row's labels.
};

namespace detail {

/// Keeps row x stride x bits far from overflow, and bounds what a file can claim for a page of empty rows.
inline constexpr std::uint64_t max_page_rows = std::uint64_t{1} << 24U;

/// The size of a page under the options' budget. Throws `UsageError` for a size of 0.
std::uint64_t page_bytes_of(const StoreOptions& options);

/// Throws `LimitError` if `needed` exceeds a `limit` that is not 0.
void check_budget(std::uint64_t limit, std::uint64_t needed, const char* purpose);

}  // namespace detail

/// Counts host memory against a limit in bytes, if that is not 0. An allocation that would cross it is a `LimitError`.
class MemoryBudget final : public std::pmr::memory_resource {
 public:
  explicit MemoryBudget(std::uint64_t limit) : ledger_{limit} {}

  /// A policy that allocates through this object and must not outlive it, with no more threads than the limit has
  /// room for. Call it once.
  Host confine(const Host& policy);

  /// Device memory is not counted.
  template <DevicePolicy P>
    requires(P::space == MemorySpace::device)
  P confine(const P& policy) {
    return policy;
  }

 private:
  friend detail::Access;
  [[nodiscard]] detail::Ledger& internals() { return ledger_; }

  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* data, std::size_t bytes, std::size_t alignment) override;
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  detail::Ledger ledger_;
  Host upstream_;
};

}  // namespace quantbin
