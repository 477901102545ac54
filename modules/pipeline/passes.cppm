module;
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/source.hpp>
#include <ranges>
#include <utility>
#include <vector>

export module quantbin.pipeline:passes;

import quantbin.core;
import quantbin.policies;

export namespace quantbin::detail {

/// What must be the same on every pass over a source.
struct PassPrint {
  std::uint64_t rows = 0;
  std::uint64_t cells = 0;
  std::uint64_t row_data = 0;
};

/// The fingerprint of a batch's weights, labels and the like. `print` gives that of a dense batch.
std::uint64_t print_row_data(const BatchView& batch, FunctionRef<std::uint64_t(const BatchView&)> print);

/// The batch with each string replaced by its hash.
BatchView hash_text(const BatchView& batch, std::uint64_t first_row, TextCoder& coder);

/// Throws `DataError` if the two differ.
void check_replay(PassPrint first, PassPrint later);

/// Whether the source has a batch at all. It reads one at most.
template <ReplayableSource S>
bool has_batches(S& source) {
  if constexpr (Batch<S>) {
    return true;
  } else if constexpr (BatchReader<S>) {
    source.reset();
    return static_cast<bool>(source.next());
  } else {
    return std::ranges::begin(source) != std::ranges::end(source);
  }
}

/// Reads a source any number of times, and checks that it gives the same table each time, however batched.
template <IntakePolicy P, ReplayableSource S>
class Passes {
 public:
  /// Checks nothing, so that no worker can fail here alone.
  Passes(P policy, S& source, const Options& options)
      : policy_(std::move(policy)), source_(&source), missing_(options.missing) {}

  /// `consume` must put each batch through `check_cells`, as every stage does.
  void run(BatchConsumer consume) {
    PassPrint print;
    TextCoder coder;
    [[maybe_unused]] const MissingKeys missing = missing_keys(missing_);
    for_each_batch(*source_, [&](const BatchView& batch) {
      consume(batch);
      if constexpr (!StableSource<S>) {
        const typename P::Intake intake(policy_);
        print.cells += intake.fingerprint(hash_text(batch, print.rows, coder), print.rows, missing);
        print.row_data +=
            print_row_data(batch, [&](const BatchView& part) { return intake.fingerprint(part, print.rows, {}); });
      }
      print.rows += batch.rows;
    });
    check_replay(first_.value_or(print), print);
    first_ = print;
  }

  /// The row count if it is known yet, or 0.
  [[nodiscard]] std::uint64_t rows() const { return first_ ? first_->rows : declared_rows(*source_); }

 private:
  P policy_;
  S* source_;
  std::vector<Scalar> missing_;
  std::optional<PassPrint> first_;
};

}  // namespace quantbin::detail
