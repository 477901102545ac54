module;
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <utility>

export module quantbin.pipeline:passes;

import quantbin.core;
import quantbin.policies;

export namespace quantbin::detail {

/// What must be the same on every pass over a source.
struct PassPrint {
  std::uint64_t rows = 0;
  std::uint64_t cells = 0;
};

/// The batch with each string replaced by its hash.
BatchView hash_text(const BatchView& batch, std::uint64_t first_row, TextCoder& coder);

/// Throws `DataError` if the two differ.
void check_replay(PassPrint first, PassPrint later);

/// Reads a source any number of times, and checks that it gives the same table each time, however batched.
template <IntakePolicy P, ReplayableSource S>
class Passes {
 public:
  Passes(P policy, S& source, const Options& options)
      : policy_(std::move(policy)), source_(&source), missing_(missing_keys(options.missing)) {}

  /// `consume` must put each batch through `check_cells`, as every stage does.
  void run(BatchConsumer consume) {
    PassPrint print;
    TextCoder coder;
    for_each_batch(*source_, [&](const BatchView& batch) {
      consume(batch);
      if constexpr (!StableSource<S>) {
        print.cells +=
            typename P::Intake(policy_).fingerprint(hash_text(batch, print.rows, coder), print.rows, missing_);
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
  MissingKeys missing_;
  std::optional<PassPrint> first_;
};

}  // namespace quantbin::detail
