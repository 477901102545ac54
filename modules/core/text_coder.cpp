module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory_resource>
#include <mutex>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <span>
#include <string_view>
#include <vector>

module quantbin.core;

namespace quantbin::detail {
namespace {

constexpr std::size_t text_block = host::StringIndex::block_size;

/// The strings of a text column. An *item* is an entry of its dictionary if `by_entry`, and otherwise a row.
struct TextList {
  std::uint64_t col;
  ColumnView column;
  /// A few rows of a large dictionary go one by one, so that they do not pay for all its entries.
  bool by_entry;
  std::vector<std::uint8_t> used{};  ///< For each entry and one more, if those that no row uses are to be left out.
  std::vector<std::uint32_t> entry_codes{};

  [[nodiscard]] std::uint64_t items() const { return by_entry ? column.dictionary.size() : column.values.size; }
};

/// Some rows or items of a list.
struct TextPart {
  TextList* list;
  std::uint64_t first;
  std::uint64_t last;
};

/// The text columns of a batch, and the threads that work on them.
class BatchTexts {
 public:
  /// With no policy, all work is done in order on the calling thread.
  BatchTexts(const Host* policy, const BatchView& batch, std::uint64_t first_row)
      : batch_(&batch), first_row_(first_row) {
    for (std::uint64_t col = 0; col < batch.columns.size(); ++col) {
      const ColumnView& column = batch.columns[col];
      if (!column.holds_text()) continue;
      lists.push_back({col, column, !column.dictionary.empty() && column.dictionary.size() <= batch.rows});
    }
    policy_ = lists.size() * batch.rows > part_size ? policy : nullptr;
  }

  [[nodiscard]] std::size_t threads() const { return policy_ == nullptr ? 1 : policy_->concurrency(); }

  void for_each(std::size_t count, FunctionRef<void(std::size_t)> work) const {
    if (policy_ != nullptr) return policy_->parallel_for(count, [work](std::size_t index, unsigned) { work(index); });
    for (std::size_t index = 0; index < count; ++index) work(index);
  }

  /// Divides each list from `first` up to `end_of(list)`.
  template <class EndOf>
  [[nodiscard]] std::vector<TextPart> parts(std::uint64_t first, const EndOf& end_of) {
    std::vector<TextPart> all;
    for (TextList& list : lists) {
      for (std::uint64_t at = first, end = end_of(list); at < end; at += part_size)
        all.push_back({&list, at, std::min(at + part_size, end)});
    }
    return all;
  }

  template <class EndOf, class Work>
  void for_each_part(const EndOf& end_of, const Work& work) {
    const std::vector<TextPart> all = parts(0, end_of);
    for_each(all.size(), [&](std::size_t index) { work(all[index]); });
  }

  /// Calls `visit(row, entry)` for some rows of a dictionary's column. A null row gets the entry after the last.
  template <class Visit>
  void for_each_entry(TextPart rows, const Visit visit) const {
    const ColumnView& column = rows.list->column;
    visit_type(column.values.type, [&]<class Index>(Index) {
      // No store can change these copies, so they stay in registers.
      const auto scan = [this, rows, visit, entries = column.dictionary.size(), cell = column.values.address(0),
                         stride = column.values.stride](const auto is_valid) {
        for (std::uint64_t row = rows.first; row < rows.last; ++row) {
          const auto index = convert_to<std::uint64_t>(load<Index>(cell + static_cast<std::int64_t>(row) * stride));
          const bool valid = is_valid(row);
          if (index >= entries && valid) [[unlikely]]
            refuse_code(*rows.list, row, rows.list->column.values.at<Index>(row));
          visit(row, valid ? index : entries);
        }
      };
      if constexpr (std::is_integral_v<Index>) {
        if (column.validity == nullptr) return scan([](std::uint64_t) { return true; });
        scan([bits = column.validity, offset = column.validity_offset](std::uint64_t row) {
          return ((bits[(offset + row) / 8] >> ((offset + row) % 8)) & 1) != 0;
        });
      }
    });
  }

  /// Finds the entries in use, of the dictionaries that have more than `most_entries`.
  void mark_used(std::uint64_t most_entries) {
    for (TextList& list : lists) list.used.resize(list.by_entry && list.items() > most_entries ? list.items() + 1 : 0);
    // Threads that marked the same entries would contend, so each part marks a copy, and has rows enough to repay that.
    std::vector<TextPart> all;
    for (TextList& list : lists) {
      const std::uint64_t rows = std::max<std::uint64_t>(8 * part_size, 8 * list.used.size());
      for (std::uint64_t at = 0; !list.used.empty() && at < batch_->rows; at += rows)
        all.push_back({&list, at, std::min(at + rows, batch_->rows)});
    }
    std::mutex mutex;
    for_each(all.size(), [&](std::size_t index) {
      std::vector<std::uint8_t>& used = all[index].list->used;
      std::vector<std::uint8_t> own(used.size());
      for_each_entry(all[index], [marks = own.data()](std::uint64_t, std::uint64_t entry) { marks[entry] = 1; });
      if (all[index].last - all[index].first == batch_->rows) return used.swap(own);
      const std::scoped_lock lock(mutex);
      std::ranges::transform(used, own, used.begin(), std::bit_or<std::uint8_t>());
    });
  }

  /// Calls `visit(texts, items)` for the strings of some items, a block at a time.
  void for_each_block(TextPart part,
                      FunctionRef<void(std::span<const std::string_view>, const std::uint64_t*)> visit) const {
    const TextList& list = *part.list;
    const ColumnView column = list.column;
    std::array<std::string_view, text_block> texts;
    std::array<std::uint64_t, text_block> items;  // NOLINT(*-member-init)
    for (std::uint64_t first = part.first; first < part.last; first += text_block) {
      const std::uint64_t last = std::min(first + text_block, part.last);
      std::size_t size = 0;
      const auto take = [&](std::uint64_t item, std::string_view text) {
        texts[size] = text;
        items[size++] = item;
      };
      if (list.by_entry) {
        for (std::uint64_t entry = first; entry < last; ++entry) {
          if (list.used.empty() || list.used[entry] != 0) take(entry, column.dictionary[entry]);
        }
      } else if (column.values.type == ElementType::string) {
        for (std::uint64_t row = first; row < last; ++row) {
          __builtin_prefetch(column.values.address(std::min(row + 2 * text_block, column.values.size - 1)));
          if (column.is_valid(row)) take(row, column.values.at<std::string_view>(row));
        }
      } else {
        for_each_entry({part.list, first, last}, [&](std::uint64_t row, std::uint64_t entry) {
          if (entry < column.dictionary.size()) take(row, column.dictionary[entry]);
        });
      }
      if (size != 0) visit(std::span(texts).first(size), items.data());
    }
  }

  /// Writes the codes of each list's rows, one list after another. A null row gets 0.
  void code(TextCoder::CodeBlock code_block, std::uint32_t* all_codes) {
    const auto codes_of = [&](const TextList* list) { return all_codes + (list - lists.data()) * batch_->rows; };
    if (policy_ != nullptr) host::fault_in(*policy_, all_codes, lists.size() * batch_->rows * sizeof(std::uint32_t));
    for (TextList& list : lists) list.entry_codes.resize(list.by_entry ? list.items() + 1 : 0);
    for_each_part([](const TextList& list) { return list.items(); },
                  [&](TextPart part) {
                    std::uint32_t* out = part.list->by_entry ? part.list->entry_codes.data() : codes_of(part.list);
                    std::fill(out + part.first, out + part.last, 0);
                    for_each_block(part, [&](std::span<const std::string_view> texts, const std::uint64_t* items) {
                      std::array<std::uint32_t, text_block> codes;  // NOLINT(*-member-init)
                      code_block({part.list->col, texts, codes.data()});
                      for (std::size_t i = 0; i < texts.size(); ++i) out[items[i]] = codes[i];
                    });
                  });
    for_each_part([&](const TextList& list) { return list.by_entry ? batch_->rows : 0; },
                  [&](TextPart rows) {
                    for_each_entry(rows, [out = codes_of(rows.list), codes = rows.list->entry_codes.data()](
                                             std::uint64_t row, std::uint64_t entry) { out[row] = codes[entry]; });
                  });
  }

  std::vector<TextList> lists;

 private:
  static constexpr std::uint64_t part_size = 8192;

  [[noreturn]] void refuse_code(const TextList& list, std::uint64_t row, Scalar index) const {
    throw DataError(message("{}, row {}: code {} is outside its dictionary of {} strings",
                            describe_feature(batch_->names, list.col), first_row_ + row, to_string(index),
                            list.column.dictionary.size()));
  }

  const Host* policy_ = nullptr;
  const BatchView* batch_;
  std::uint64_t first_row_;
};

}  // namespace

// Strings are added by one thread for each feature. With few features that would leave threads idle, so all of them
// first look for those that are new, in steps that grow as those get rarer.
void collect_texts(const Host& policy, const BatchView& batch, std::uint64_t first_row, TextCoder::CodeBlock find,
                   AddTexts add) {
  BatchTexts texts(&policy, batch, first_row);
  texts.mark_used(0);
  const std::uint64_t first_step = 2 * texts.lists.size() > texts.threads() ? batch.rows : 4096;
  std::uint64_t longest = 0;
  for (const TextList& list : texts.lists) longest = std::max(longest, list.by_entry ? 0 : list.items());
  texts.for_each(texts.lists.size(), [&](std::size_t index) {
    TextList& list = texts.lists[index];
    texts.for_each_block({&list, 0, list.by_entry ? list.items() : std::min(first_step, list.items())},
                         [&](std::span<const std::string_view> some, const std::uint64_t*) { add(list.col, some); });
  });
  for (std::uint64_t first = first_step, last = 0; first < longest; first = last) {
    last = std::min({8 * first, first + (std::uint64_t{1} << 20U), longest});
    const std::vector<TextPart> parts =
        texts.parts(first, [last](const TextList& list) { return list.by_entry ? 0 : last; });
    std::vector<std::vector<std::string_view>> unknown(parts.size());
    texts.for_each(parts.size(), [&](std::size_t index) {
      texts.for_each_block(parts[index], [&](std::span<const std::string_view> some, const std::uint64_t*) {
        std::array<std::uint32_t, text_block> codes;  // NOLINT(*-member-init)
        find({parts[index].list->col, some, codes.data()});
        for (std::size_t i = 0; i < some.size(); ++i) {
          if (codes[i] == host::StringIndex::absent) unknown[index].push_back(some[i]);
        }
      });
    });
    texts.for_each(texts.lists.size(), [&](std::size_t list) {
      for (std::size_t index = 0; index < parts.size(); ++index) {
        const std::span<const std::string_view> own = unknown[index];
        for (std::size_t done = 0; parts[index].list == &texts.lists[list] && done < own.size(); done += text_block)
          add(texts.lists[list].col, own.subspan(done, std::min(text_block, own.size() - done)));
      }
    });
  }
}

TextCoder::TextCoder() : codes_(Host(std::pmr::new_delete_resource())) {}

void TextCoder::make_missing(std::uint64_t col) {
  static constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  columns_[col] = {.values = ArrayView::of(&nan, columns_[col].values.size, 0)};
}

BatchView TextCoder::with_codes(const BatchView& batch, const std::uint32_t* codes, std::int64_t step) {
  if (std::ranges::none_of(batch.columns, &ColumnView::holds_text)) return batch;
  columns_.assign(batch.columns.begin(), batch.columns.end());
  for (ColumnView& column : columns_) {
    if (!column.holds_text()) continue;
    column.values = ArrayView::of(codes, batch.rows, step);
    column.dictionary = {};
    column.categorical = column.literal = true;
    codes += step * batch.rows;
  }
  BatchView coded = batch;
  coded.columns = columns_;
  return coded;
}

BatchView TextCoder::with_zeros(const BatchView& batch) {
  static constexpr std::uint32_t zero = 0;
  return with_codes(batch, &zero, 0);
}

BatchView TextCoder::encode(const BatchView& batch, std::uint64_t first_row, Code code) {
  BatchTexts texts(nullptr, batch, first_row);
  texts.mark_used(0);
  const auto code_block = [code](const TextBlock& block) {
    for (std::size_t i = 0; i < block.texts.size(); ++i) block.codes[i] = code(block.feature, block.texts[i]);
  };
  texts.code(code_block, codes_.ensure(texts.lists.size() * batch.rows));
  return with_codes(batch, codes_.data(), 1);
}

BatchView TextCoder::encode_blocks(const Host& policy, const BatchView& batch, std::uint64_t first_row,
                                   CodeBlock code) {
  BatchTexts texts(&policy, batch, first_row);
  texts.mark_used(batch.rows / 8);  // Otherwise it costs less to code them all.
  texts.code(code, codes_.ensure(texts.lists.size() * batch.rows));
  return with_codes(batch, codes_.data(), 1);
}

}  // namespace quantbin::detail
