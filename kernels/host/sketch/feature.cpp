#include <quantbin/algebra/counting.hpp>
#include <quantbin/host/sketch/feature.hpp>

namespace quantbin::host {
namespace {

/// Fewer keys are sorted faster than a count is fitted to them.
constexpr std::size_t least_fitted_keys = 16'384;

}  // namespace

Attempt Feature::first_attempt(std::size_t key_bytes, double unit) {
  if (sorts_due_ > 0) {
    --sorts_due_;
    return Attempt::sort;
  }
  if (refits_due_ > 0) {
    --refits_due_;
    return Attempt::new_count;
  }
  return count_ && count_->accepts(key_bytes, unit) ? Attempt::extend_count : Attempt::new_count;
}

void Feature::finish_attempts(Attempt first, Attempt last, std::unique_ptr<ColumnCount> result,
                              detail::Allowance allowance, SketchScratch& scratch) {
  if (first == Attempt::sort) return;
  if (last == Attempt::sort) {
    sorts_due_ = sorts_last_due_;
    sorts_last_due_ = std::min(2 * sorts_last_due_ + 1, 15);
    return;
  }
  if (last != Attempt::extend_count) close_count(allowance, scratch);
  if (first == Attempt::extend_count && last != first && !extended_) refits_due_ = 7;
  count_ = std::move(result);
  extended_ = last == Attempt::extend_count;
  sorts_last_due_ = 0;
}

std::unique_ptr<ColumnCount> Feature::count_buffer(Attempt attempt, CountGoal goal, SketchScratch& scratch) const {
  return visit_key(buffer.key_bytes() == 8, [&]<class Key>(Key) -> std::unique_ptr<ColumnCount> {
    const std::span<const Key> keys = buffer.keys<Key>();
    std::unique_ptr<ColumnCount> trial;
    if (attempt == Attempt::extend_count) {
      trial = count_->copy();
    } else if (keys.size() >= least_fitted_keys) {
      const bool retry = attempt == Attempt::finer_count;
      const std::size_t draws = ColumnCount::sample_size(keys.size(), goal, retry);
      const std::span sample(reinterpret_cast<Key*>(scratch.keys.ensure(draws)), draws);
      for (std::size_t i = 0; i < draws; ++i) sample[i] = keys[detail::sample_row(i, draws, keys.size(), nullptr)];
      trial = ColumnCount::fit(scratch.policy, sample, draws, {static_cast<double>(keys.size()), 0, retry}, goal);
    }
    if (!trial) return nullptr;
    std::array<Key, TileReader::piece_rows> piece;  // NOLINT(*-member-init)
    for (std::size_t done = 0; done < keys.size(); done += piece.size()) {
      const std::size_t size = std::min(piece.size(), keys.size() - done);
      std::copy_n(keys.data() + done, size, piece.data());
      trial->add(std::span(piece.data(), size), nullptr, size);
    }
    return trial->certify(goal) ? std::move(trial) : nullptr;
  });
}

void Feature::drain_buffer(detail::Allowance allowance, SketchScratch& scratch) {
  if (buffer.size() == 0) return;
  const bool had_count = count_ != nullptr;
  const Attempt first = buffer.is_weighted() ? Attempt::sort : first_attempt(buffer.key_bytes(), 0);
  Attempt last = first;
  std::unique_ptr<ColumnCount> result;
  while (last != Attempt::sort && !(result = count_buffer(last, {rule, allowance.running}, scratch))) last = next(last);
  finish_attempts(first, last, std::move(result), allowance, scratch);
  if (last == Attempt::sort) {
    scratch.summarizer.merge_into(summary, buffer.summarize(scratch.summarizer, scratch.keys, rule, allowance.batch),
                                  rule, allowance.running);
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

SummaryRef Feature::final_summary(detail::Allowance allowance, SketchScratch& scratch, Summary& merged) const {
  // What is merged with nothing keeps exact ranks. A cut is then within half a gap of its aim, so gaps may be doubled.
  const bool alone = summary.header.present == 0;
  std::unique_ptr<ColumnCount> with_buffer;
  if (buffer.size() != 0 && !buffer.is_weighted() && (!count_ || count_->accepts(buffer.key_bytes(), 0))) {
    with_buffer = count_buffer(count_ ? Attempt::extend_count : Attempt::new_count,
                               {rule, alone ? 2 * allowance.running : allowance.running}, scratch);
  }
  SummaryRef result = summary;
  const auto include = [&](SummaryRef part) {
    if (result.header.present != 0) scratch.summarizer.merge(result, part, rule, 0, merged);
    result = result.header.present != 0 ? merged : part;
  };
  if (with_buffer || count_) include((with_buffer ? with_buffer : count_)->summarize(scratch.entries));
  if (!with_buffer && buffer.size() != 0) {
    include(buffer.summarize(scratch.summarizer, scratch.keys, rule,
                             alone && !count_ ? 2 * allowance.running : allowance.batch));
  }
  return result;
}

}  // namespace quantbin::host
