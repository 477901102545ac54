export module quantbin.adapters:records;

import quantbin.base;
import :shared_batch;
import :record_fields;
import :record_schema;

export namespace quantbin {

/// Any input range. The second form admits the range-v3 views that count in an integer type of their own,
/// which the standard concepts refuse.
template <class R>
concept RecordRange = std::ranges::input_range<R&> || requires(R& range, decltype(range.begin()) at) {
  static_cast<bool>(at == range.end());
  *at;
  ++at;
};

namespace detail {

template <RecordRange R>
auto first_record(R& range) {
  if constexpr (std::ranges::input_range<R&>) {
    return std::ranges::begin(range);
  } else {
    return range.begin();
  }
}

template <RecordRange R>
auto records_end(R& range) {
  if constexpr (std::ranges::input_range<R&>) {
    return std::ranges::end(range);
  } else {
    return range.end();
  }
}

template <class R>
using RecordIterator = decltype(first_record(std::declval<R&>()));

template <class R>
using RecordOf = std::remove_cvref_t<decltype(*std::declval<RecordIterator<R>&>())>;

template <class R>
concept MultipassRecords = std::ranges::forward_range<R&> ||
                           std::derived_from<typename RecordIterator<R>::iterator_concept, std::forward_iterator_tag>;

template <class R>
concept CountedRecords =
    std::ranges::sized_range<R&> || requires(R& range) { static_cast<std::uint64_t>(range.size()); };

template <class R>
concept IndexedRecords = std::ranges::random_access_range<R&> && std::ranges::sized_range<R&>;

template <class R>
concept RecordArray = IndexedRecords<R> && std::ranges::contiguous_range<R&>;

template <CountedRecords R>
std::uint64_t record_count(R& range) {
  if constexpr (std::ranges::sized_range<R&>) {
    return static_cast<std::uint64_t>(std::ranges::size(range));
  } else {
    return static_cast<std::uint64_t>(range.size());
  }
}

template <class T>
inline constexpr bool is_record_schema = false;

template <class... Fields>
inline constexpr bool is_record_schema<RecordSchema<Fields...>> = true;

/// One pass over records, a block at a time. An empty range gives one empty block, which tells the features.
template <class Range, class... Fields>
class RecordCursor {
 public:
  RecordCursor() = default;
  RecordCursor(Range& range, const FieldListOf<Fields...>& fields, const Host* threads)
      : range_(std::addressof(range)), fields_(&fields), threads_(threads), at_(first_record(range)) {
    if constexpr (CountedRecords<Range>) {
      capacity_ = std::clamp<std::size_t>(record_count(range), 1, capacity_);
    }
  }

  std::shared_ptr<const BatchView> next() {
    if (block_.get() != nullptr && at_ == records_end(*range_)) return nullptr;
    if (block_.use_count() != 1) {
      block_ = detail::new_shared<RecordBlock>(List::template layout<Record, in_array>, fields_->names, capacity_);
    }
    block_->forget_text();
    return {block_, &block_->seal(fill(*block_))};
  }

 private:
  using List = FieldListOf<Fields...>;
  using Record = RecordOf<Range>;
  static constexpr bool in_array = RecordArray<Range>;
  static constexpr std::size_t task_rows = 4096;

  std::size_t fill(RecordBlock& block) {
    if constexpr (IndexedRecords<Range>) {
      using Step = std::ranges::range_difference_t<Range&>;
      const std::size_t rows = std::min<std::size_t>(capacity_, record_count(*range_) - done_);
      if constexpr (in_array) {
        if (rows != 0) fields_->borrow(*at_, block);
      }
      const auto gather_part = [&](std::size_t task, unsigned) {
        auto at = at_ + static_cast<Step>(task * task_rows);
        gather(at, std::unreachable_sentinel_t(), task * task_rows, std::min(rows, (task + 1) * task_rows), block);
      };
      const std::size_t tasks = divide_up(rows, task_rows);
      if (threads_ != nullptr && !List::template copies_text<Record, in_array>) {
        threads_->parallel_for(tasks, gather_part);
      } else {
        for (std::size_t task = 0; task < tasks; ++task) gather_part(task, 0);
      }
      at_ += static_cast<Step>(rows);
      done_ += rows;
      return rows;
    } else {
      return gather(at_, records_end(*range_), 0, capacity_, block);
    }
  }

  /// Returns the row at which it stopped.
  template <class End>
  std::size_t gather(RecordIterator<Range>& at, const End& end, std::size_t row, std::size_t last,
                     RecordBlock& block) const {
    const typename List::Slots slots = List::slots(block);
    const List& fields = *fields_;
    for (; row < last; ++at, ++row) {
      if constexpr (!IndexedRecords<Range>) {
        if (at == end) break;
      }
      fields.template store<in_array, Record>(*at, row, slots, block);
    }
    return row;
  }

  Range* range_ = nullptr;
  const List* fields_ = nullptr;
  const Host* threads_ = nullptr;
  RecordIterator<Range> at_;
  std::size_t done_ = 0;
  /// At least one of the host sketch's runs, unless records are very wide.
  std::size_t capacity_ = std::bit_floor(std::max<std::size_t>(
      (1U << 21U) / List::cells, std::clamp<std::size_t>((1U << 24U) / List::cells, 8, 1U << 17U)));
  std::shared_ptr<RecordBlock> block_;
};

}  // namespace detail

/// A source over a range of the user's records. It is replayable and sized if the range is. See `records`.
template <RecordRange Range, class... Fields>
class Records {
  using List = detail::FieldListOf<Fields...>;
  using Record = detail::RecordOf<Range>;
  static constexpr bool in_place = List::template all_in_place<Record, detail::RecordArray<Range>>;

 public:
  using Iterator = detail::CursorIterator<detail::RecordCursor<Range, Fields...>, detail::MultipassRecords<Range>>;

  /// Passes are compared unless the fields are members of an array's elements: a view or a projection might
  /// answer differently the second time.
  static constexpr bool stable = List::template all_members<Record> && detail::RecordArray<Range>;

  /// For `records`; not part of the API. `owner` keeps the range alive, or is null.
  Records(Range& range, std::shared_ptr<const void> owner, RecordSchema<Fields...> schema)
      : range_(std::addressof(range)), owner_(std::move(owner)), schema_(std::move(schema)) {
    (detail::FieldTraits<Fields, Record>::check(), ...);
    if constexpr (in_place) {
      whole_ = detail::new_shared<detail::RecordBlock>(List::template layout<Record, true>, fields().names, 0U);
    }
  }

  /// A copy that gathers a random-access range's fields on the policy's threads and not on the caller's alone.
  /// The range and the projections must bear being called from several threads at once.
  [[nodiscard]] Records gathered_on(const Host& policy) const {
    Records copy = *this;
    copy.threads_ = policy;
    return copy;
  }

  [[nodiscard]] const RecordSchema<Fields...>& schema() const { return schema_; }

  [[nodiscard]] std::uint64_t rows() const
    requires detail::CountedRecords<Range>
  {
    return detail::record_count(*range_);
  }

  /// Records that are read wholly in place are also one batch, which is sketched faster. Valid until the range changes.
  [[nodiscard]] const BatchView& view() const
    requires in_place
  {
    const Record* first = std::ranges::data(*range_);
    return whole_->follow(first, rows(), [&] { fields().borrow(*first, *whole_); });
  }

  [[nodiscard]] Iterator begin() const { return Iterator({*range_, fields(), threads_ ? &*threads_ : nullptr}); }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

 private:
  [[nodiscard]] const List& fields() const { return detail::internals(schema_); }

  Range* range_;
  std::shared_ptr<const void> owner_;
  RecordSchema<Fields...> schema_;
  std::optional<Host> threads_;
  std::shared_ptr<detail::RecordBlock> whole_;
};

/// Borrows an lvalue range and takes over an rvalue. In a contiguous range, members that are numbers or enums are
/// read in place; other fields are gathered in blocks of bounded size.
template <RecordRange R, class... Fields>
[[nodiscard]] Records<std::remove_reference_t<R>, Fields...> records(R&& range, RecordSchema<Fields...> schema) {
  if constexpr (std::is_lvalue_reference_v<R>) {
    return {range, nullptr, std::move(schema)};
  } else {
    const auto owned = detail::new_shared<R>(std::forward<R>(range));
    return {*owned, owned, std::move(schema)};
  }
}

template <RecordRange R, class... Fields>
  requires(!(detail::is_record_schema<Fields> || ...))
[[nodiscard]] Records<std::remove_reference_t<R>, detail::FieldOf<Fields>...> records(R&& range, Fields... fields) {
  return quantbin::records(std::forward<R>(range), quantbin::record_schema(std::move(fields)...));
}

}  // namespace quantbin
