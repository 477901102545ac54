export module quantbin.sketch:sketch;

import quantbin.base;
import quantbin.core;
import :summaries;
import :schema;
import :cuts;
import :sketcher;

export namespace quantbin {
namespace detail {

[[noreturn]] void throw_prune_size(std::uint64_t entries);

}  // namespace detail

/// A mergeable summary of each feature's weighted distribution, with a certified error.
/// Queries finish work that pushes put off, so they are not const; use a sketch from one thread at a time.
template <SketchPolicy P = Host>
class Sketch {
 public:
  explicit Sketch(Options options = {})
    requires std::default_initializable<P>
      : Sketch(P(), std::move(options)) {}

  explicit Sketch(P policy, Options options = {}) : sketcher_(std::move(policy), std::move(options)) {}

  /// Resumes a sketch, on this policy.
  Sketch(P policy, const SketchSnapshot& snapshot, const Control& control = {})
      : Sketch(std::move(policy), watched(snapshot.options(), control)) {
    sketcher_.merge(snapshot, detail::internals(snapshot).spent);
  }

  /// Adds every row of a source, in one pass. If the source throws, the sketch holds exactly the earlier batches. After
  /// another error it is usable, but may hold part of a batch.
  template <SourceFor<P> S>
  void push(S&& source) {
    forget_answers();
    sketcher_.push(detail::SourceRef(source));
  }

  /// Adds another sketch's rows. The two must have the same options.
  void merge(const SketchSnapshot& other) {
    forget_answers();
    sketcher_.merge(other);
  }

  /// The same in a tree of merges that has so many `levels` left, this one included. Those then share the rest of the
  /// error evenly, which keeps the sketches smaller.
  void merge(const SketchSnapshot& other, std::uint32_t levels) {
    if (levels == 0) throw UsageError("levels is 0, but a merge is one itself");
    forget_answers();
    const double spent = detail::internals(other).spent;
    sketcher_.merge(other, std::max(sketcher_.spent(), spent + (1 - spent) / levels));
  }

  template <SketchPolicy Other>
  void merge(Sketch<Other>& other) {
    merge(other.snapshot());
  }

  template <SketchPolicy Other>
  void merge(Sketch<Other>&& other) {
    merge(other.snapshot());
  }

  /// Adds bare summaries, in host memory or the policy's. They are validated, and may repeat keys or have ranks
  /// out of order by rounding. The error stays within `max_error` if theirs was.
  void merge(const SummaryView& summaries) {
    detail::Sketcher<P> other(policy(), options());
    other.assign(summaries);
    merge(other.snapshot());
  }

  /// Keeps at most `entries` >= 2 entries of each numeric feature. The certified error may then exceed `max_error`.
  void prune(std::uint64_t entries) {
    if (entries < 2) detail::throw_prune_size(entries);
    changing().prune(entries);
  }

  /// Joins entries of equal key, as summaries made elsewhere can have.
  void fold_duplicates() { changing().fold_duplicates(); }

  /// Restores the order of rank bounds where sums of fractional weights have upset it.
  void repair_rounding() { changing().repair_rounding(); }

  /// Gives back all memory but the summaries' own.
  void shrink() { changing().shrink(); }

  /// Entries and offsets in the policy's memory, valid until the sketch changes.
  [[nodiscard]] SummaryView view() {
    if (sketcher_.schema().slots.in_use()) forget_answers();
    sketcher_.drop_slots();
    return sketcher_.view();
  }

  [[nodiscard]] SketchSnapshot snapshot() { return sketcher_.snapshot(); }

  /// The weight of the feature's present values.
  [[nodiscard]] double weight(std::uint64_t feature) { return table().weight(slot(feature)); }
  [[nodiscard]] RankBounds rank(std::uint64_t feature, Scalar value) { return table().rank(slot(feature), value); }

  /// A value of the data at this share of the weight, to within the certified error.
  [[nodiscard]] Scalar quantile(std::uint64_t feature, double share) { return table().quantile(slot(feature), share); }

  /// The certified error of the cuts that the sketch would now make, as a share of the feature's weight.
  [[nodiscard]] double rank_error(std::uint64_t feature) {
    const std::uint64_t its_slot = slot(feature);
    if (errors_.empty()) errors_ = sketcher_.settled().choose_bins(sketcher_.rules()).features;
    return errors_[its_slot].rank_error;
  }

  [[nodiscard]] std::uint64_t rows() const { return sketcher_.rows(); }
  [[nodiscard]] std::uint64_t features() const { return sketcher_.features(); }
  [[nodiscard]] const Options& options() const { return sketcher_.options(); }
  [[nodiscard]] const P& policy() const { return sketcher_.policy(); }

 private:
  friend detail::Access;
  [[nodiscard]] detail::Sketcher<P>& internals() { return sketcher_; }

  static Options watched(Options its_options, const Control& control) {
    its_options.control = control;
    return its_options;
  }

  void forget_answers() {
    table_.reset();
    errors_.clear();
  }

  detail::Summaries<P>& changing() {
    forget_answers();
    return sketcher_.settled();
  }

  [[nodiscard]] std::uint64_t slot(std::uint64_t feature) const {
    detail::check_feature_index(feature, features());
    return sketcher_.schema().slot_of(feature);
  }

  /// The summary of each slot.
  const SummaryTable& table() {
    if (!table_) table_ = detail::copy_table(policy(), sketcher_.view());
    return *table_;
  }

  detail::Sketcher<P> sketcher_;
  std::optional<SummaryTable> table_;
  std::vector<detail::ChosenBins::Feature> errors_;
};

/// Sketches a source in one pass.
template <SketchPolicy P, SourceFor<P> S>
[[nodiscard]] Sketch<P> sketch(P policy, S&& source, Options options = {}) {
  Sketch<P> result(std::move(policy), std::move(options));
  result.push(source);
  return result;
}

template <SourceFor<Host> S>
[[nodiscard]] Sketch<Host> sketch(S&& source, Options options = {}) {
  return sketch(Host(), source, std::move(options));
}

/// The cuts of all that the sketch has seen so far. The sketch can go on taking rows.
template <SketchPolicy P>
[[nodiscard]] Cuts make_cuts(Sketch<P>& sketch, CutOptions options = {}) {
  return detail::internals(sketch).cuts(options);
}

template <SketchPolicy P>
[[nodiscard]] Cuts make_cuts(Sketch<P>&& sketch, CutOptions options = {}) {
  return make_cuts(sketch, options);
}

}  // namespace quantbin
