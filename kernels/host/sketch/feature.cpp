#include <quantbin/host/sketch/feature.hpp>

namespace quantbin::host {

CountedColumn Feature::begin_count(std::uint64_t col, double allowance) {
  CountedColumn counted{col, {rule, allowance}, count_.get()};
  if (sorts_due_ > 0) {
    --sorts_due_;
    counted.first = Attempt::sort;
  } else if (refits_due_ > 0) {
    --refits_due_;
    counted.first = Attempt::new_count;
  }
  return counted;
}

void Feature::end_count(CountedColumn& counted, detail::Allowance allowance, SketchScratch& scratch) {
  if (counted.first == Attempt::sort || counted.last == Attempt::wait) return;
  if (counted.last == Attempt::sort) {
    sorts_due_ = next_sorts_due_;
    next_sorts_due_ = std::min(2 * next_sorts_due_ + 1, 15);
    return;
  }
  if (counted.last != Attempt::extend_count) close_count(allowance, scratch);
  if (counted.first == Attempt::extend_count && counted.last != counted.first && !extended_) refits_due_ = 7;
  count_ = std::move(counted.count);
  extended_ = counted.last == Attempt::extend_count;
  next_sorts_due_ = 0;
}

// The buffer is counted as a batch of one column. With weights it is too short for a count to repay their rounding.
void Feature::count_buffer(CountedColumn& counted, SketchScratch& scratch) const {
  if ((buffer.is_weighted() && !rule.categorical) || (!count_ && buffer.size() < BatchCounter::least_fitted_rows))
    counted.first = Attempt::sort;
  if (counted.first == Attempt::sort) {
    counted.last = Attempt::sort;
    return;
  }
  const ColumnView keys = buffer.as_column();
  const BatchView column{.layout = BatchLayout::columns, .rows = buffer.size(), .cols = 1, .columns = {&keys, 1}};
  const ChunkedBatch batch(column);
  static constexpr detail::MissingKeys none;
  BatchFingerprint unwanted;
  const auto leave = [](CountedColumn&, SketchScratch&) {};
  BatchCounter({&batch, &none, nullptr, &unwanted}, leave).run({&counted, 1}, scratch);
}

SummaryRef Feature::sort_buffer(double allowance, SketchScratch& scratch) const {
  scratch.routes.sorted_cells += buffer.size();
  return buffer.with_copy(scratch.keys,
                          [&](auto run) -> SummaryRef { return scratch.summarizer.summarize(run, rule, allowance); });
}

void Feature::drain_buffer(detail::Allowance allowance, SketchScratch& scratch) {
  if (buffer.size() == 0) return;
  const bool had_count = has_count();
  CountedColumn counted = begin_count(0, allowance.running);
  count_buffer(counted, scratch);
  end_count(counted, allowance, scratch);
  if (counted.last == Attempt::sort) {
    scratch.summarizer.merge_into(summary, sort_buffer(allowance.batch, scratch), rule, allowance.running);
  }
  count_ && !had_count ? buffer.release() : buffer.clear();
}

void Feature::close_count(detail::Allowance allowance, SketchScratch& scratch) {
  if (count_) scratch.summarizer.merge_into(summary, count_->summarize(scratch.entries), rule, allowance.running);
  count_.reset();
}

void Feature::flush(detail::Allowance allowance, SketchScratch& scratch) {
  drain_buffer(allowance, scratch);
  close_count(allowance, scratch);
}

void Feature::drop_pending() {
  buffer.clear();
  count_.reset();
}

FeatureBins Feature::choose_bins(detail::FeatureRule cut_rule, detail::Allowance allowance,
                                 const detail::WeightRange* exact, SketchScratch& scratch) const {
  // What is merged with nothing keeps exact ranks. A cut is then within half a gap of its aim, so gaps may be doubled.
  const bool alone = summary.header.present == 0;
  const bool only_buffer = alone && !count_ && buffer.size() != 0;
  const bool sorts_all =
      only_buffer && (exact != nullptr || buffer.size() <= most_sorted_keys(rule.max_bin, buffer.is_weighted()));
  const Attempt attempt = count_ ? Attempt::extend_count : Attempt::new_count;
  CountedColumn with_buffer{
      0, {rule, alone ? 2 * allowance.running : allowance.running}, count_.get(), attempt, attempt};
  if (buffer.size() != 0 && !sorts_all && next_sorts_due_ == 0) count_buffer(with_buffer, scratch);
  if (only_buffer && !with_buffer.count) {
    scratch.routes.sorted_cells += buffer.size();
    return buffer.with_copy(scratch.keys, [&](auto run) { return scratch.cut_run(run, cut_rule, exact); });
  }
  SummaryRef result = summary;
  Summary merged(scratch.policy.memory());
  const auto include = [&](SummaryRef part) {
    if (result.header.present != 0) scratch.summarizer.merge(result, part, rule, 0, merged);
    result = result.header.present != 0 ? merged : part;
  };
  if (const auto& count = with_buffer.count ? with_buffer.count : count_) include(count->summarize(scratch.entries));
  if (!with_buffer.count && buffer.size() != 0) include(sort_buffer(allowance.batch, scratch));
  return scratch.chooser.choose(result.entries, result.header, cut_rule);
}

}  // namespace quantbin::host
