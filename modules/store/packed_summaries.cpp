// Long summaries in few bytes. docs/format.md has the encoding, and docs/sketch.md what it does to the error.

module;
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <quantbin/algebra/summary_ops.hpp>
#include <quantbin/api/summary.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;

namespace quantbin::detail {
namespace {

constexpr std::size_t block_entries = 64;
constexpr std::size_t least_block_bytes = 12;

/// A longer summary is worth pruning. This leaves a sketch of one feature 1 KiB for all else, within 48.
constexpr std::size_t most_summary_bytes = std::size_t{47} << 10U;

/// The share by which rounding may take a gap beyond its limit. `error_budget` leaves that much of `max_error`.
constexpr double rounding_margin = 0x1p-10;

using BlockNumbers = std::array<std::uint64_t, block_entries>;

/// Frame-of-reference coding: the least number, and each one's excess over it without the low bits that all share.
void put_block(ByteWriter& out, std::span<const std::uint64_t> numbers) {
  std::uint64_t least = numbers[0];
  std::uint64_t most = numbers[0];
  std::uint64_t varying = 0;
  for (const std::uint64_t number : numbers) {
    least = std::min(least, number);
    most = std::max(most, number);
    varying |= number ^ numbers[0];
  }
  const auto shift = static_cast<std::uint8_t>(varying == 0 ? 0 : std::countr_zero(varying));
  const auto width = static_cast<std::uint8_t>(std::bit_width((most - least) >> shift));
  const auto least_bytes = static_cast<std::uint8_t>((std::bit_width(least) + 7) / 8);
  const std::array head{shift, width, least_bytes};
  out.put_bytes(std::as_bytes(std::span(head)));
  out.put_bytes(std::as_bytes(std::span(&least, 1)).first(least_bytes));
  if (width == 0) return;
  std::array<std::uint64_t, block_entries + 1> words;  // NOLINT(*-member-init)
  std::uint64_t word = 0;
  std::size_t bit = 0;
  for (const std::uint64_t number : numbers) {
    const std::uint64_t field = (number - least) >> shift;
    words[bit / 64] = word |= field << (bit % 64);
    if (bit % 64 + width >= 64) word = field >> 1U >> (63 - bit % 64);
    bit += width;
  }
  words[bit / 64] = word;
  out.put_bytes(std::as_bytes(std::span(words)).first(divide_up(bit, 8)));
}

/// Fills the first `count` numbers.
void get_block(ByteReader& in, std::size_t count, BlockNumbers& numbers) {
  const unsigned shift = in.get_enum<std::uint8_t>(63);
  const unsigned width = in.get_enum<std::uint8_t>(64);
  const std::span<const std::byte> least_bytes = in.get_bytes(in.get_enum<std::uint8_t>(8));
  std::uint64_t least = 0;
  std::memcpy(&least, least_bytes.data(), least_bytes.size());
  if (width == 0) return numbers.fill(least);
  const std::span<const std::byte> bytes = in.get_bytes(divide_up(count * width, 8));
  std::array<std::uint64_t, block_entries + 1> words{};
  std::memcpy(words.data(), bytes.data(), bytes.size());
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - width);
  for (std::size_t i = 0, bit = 0; i < count; ++i, bit += width) {
    const std::uint64_t field = words[bit / 64] >> (bit % 64) | words[bit / 64 + 1] << 1U << (63 - bit % 64);
    numbers[i] = least + ((field & mask) << shift);
  }
}

using WholeEntry = BasicEntry<std::uint64_t>;

/// Ranks as whole numbers of a unit, which is a power of two. Upper bounds are counted from the part of the weight
/// that is no whole unit, so that the last of them is still the weight.
class RankGrid {
 public:
  RankGrid(double unit, double weight) : unit_(unit), weight_(weight), rest_(std::fmod(weight, unit)) {}

  /// Whether doubles hold every number of units up to the weight. Rounding needs that.
  [[nodiscard]] bool is_usable() const { return std::isnormal(unit_) && weight_ < unit_ * 0x1p53; }

  /// Rounds every bound outward, so that it stays true. It takes a summary's entries in order.
  [[nodiscard]] WholeEntry round(const SummaryEntry& entry) {
    // Sums of fractional weights can be a last digit out of order, which must not become a whole unit.
    const std::uint64_t rmin = std::max(round_down(entry.rmin), through_);
    const std::uint64_t below = std::max(rmin, rmax_);
    rmax_ = std::max(round_up(std::min(entry.rmax, weight_)), below);
    const std::uint64_t wmin = std::min(round_down(entry.wmin), rmax_ - below);
    through_ = rmin + wmin;
    return {entry.key, rmin, rmax_, wmin};
  }

  [[nodiscard]] SummaryEntry restore(const WholeEntry& entry) const {
    return {entry.key, rank_of(entry.rmin), rank_of(entry.rmax) + rest_, rank_of(entry.wmin)};
  }

 private:
  [[nodiscard]] double rank_of(std::uint64_t units) const {
    return static_cast<double>(static_cast<std::int64_t>(units)) * unit_;
  }
  [[nodiscard]] std::uint64_t round_down(double rank) const {
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(std::min(rank, weight_) * per_unit_));
  }
  [[nodiscard]] std::uint64_t round_up(double rank) const {
    const std::uint64_t units = round_down(rank);
    return units + (rank_of(units) + rest_ < rank ? 1 : 0);
  }

  double unit_;
  double weight_;
  double rest_;
  double per_unit_ = 1 / unit_;
  std::uint64_t through_ = 0;  ///< Of the last entry that was rounded.
  std::uint64_t rmax_ = 0;
};

/// A unit whose rounding widens no gap by more than `room`, or 0. A gap is the sum of four rounded numbers, so it takes
/// half of the room at most, and leaves some for the next time.
double unit_within(double room) { return room > 0 ? std::ldexp(1.0, std::ilogb(room)) / 8 : 0; }

/// Gives nothing if the unit is too fine for the weight, or if a bound would change though it must stay `exact`.
std::optional<ByteWriter> pack_entries(Entries entries, double unit, bool exact) {
  RankGrid grid(unit, entries.weight());
  if (!grid.is_usable()) return std::nullopt;
  ByteWriter out;
  out.put(entries.size);
  out.put(unit);
  out.put(entries.weight());
  std::array<BlockNumbers, 4> fields{};
  std::uint64_t key = 0;
  std::uint64_t through = 0;
  for (std::size_t first = 0; first < entries.size; first += block_entries) {
    const std::size_t count = std::min<std::size_t>(block_entries, entries.size - first);
    for (std::size_t i = 0; i < count; ++i) {
      const WholeEntry entry = grid.round(entries[first + i]);
      if (exact && grid.restore(entry) != entries[first + i]) return std::nullopt;
      fields[0][i] = entry.key - std::exchange(key, entry.key);
      fields[1][i] = entry.rmin - std::exchange(through, entry.least_through());
      fields[2][i] = entry.wmin;
      fields[3][i] = entry.rank_uncertainty();
    }
    for (const BlockNumbers& numbers : fields) put_block(out, std::span(numbers).first(count));
  }
  return out;
}

/// Whatever the bytes, it only makes numbers. The caller validates them.
void unpack_entries(ByteReader& in, std::vector<SummaryEntry>& entries) {
  const auto size = in.get<std::uint64_t>();
  const auto unit = in.get<double>();
  const RankGrid grid(unit, in.get<double>());
  require_sound(unit > 0 && grid.is_usable(), "a unit of ranks is out of range");
  std::array<BlockNumbers, 4> fields{};
  std::uint64_t key = 0;
  std::uint64_t through = 0;
  for (std::uint64_t left = size; left > 0;) {
    const std::size_t count = std::min<std::uint64_t>(block_entries, left);
    for (BlockNumbers& numbers : fields) get_block(in, count, numbers);
    entries.resize(entries.size() + count);
    const std::span<SummaryEntry> block = std::span(entries).last(count);
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint64_t rmin = through + fields[1][i];
      through = rmin + fields[2][i];
      key += fields[0][i];
      block[i] = grid.restore({key, rmin, through + fields[3][i], fields[2][i]});
    }
    left -= count;
  }
}

/// One summary, and what limits its gaps.
struct LimitedSummary {
  Entries entries;
  SummaryHeader& header;
  FeatureRule rule;
  double budget;

  /// The widest gap allowed once this share of the budget is spent.
  [[nodiscard]] double limit(double spent) const {
    return is_exact(header) ? 0 : gap_limit(header, rule, budget * spent);
  }

  /// The unit that takes no gap beyond `most_gap`, and adds at most `most_added` to any.
  [[nodiscard]] double unit(double most_gap, double most_added) const {
    return unit_within(std::min(most_gap - widest_gap(Solo(), entries), most_added));
  }

  /// Spends none of the budget.
  [[nodiscard]] std::optional<ByteWriter> pack(double spent) const {
    const double margin = limit(spent) * rounding_margin;
    const double fine = unit(limit(spent) + margin, margin);
    return header.drift == 0 && fine < 1 ? pack_entries(entries, 1, true) : pack_entries(entries, fine, false);
  }

  /// Rounds more coarsely and prunes, with the fewest quarters of the budget that is left that make `packed` short
  /// enough. If none do, it changes nothing. Returns the share of the budget that is then spent.
  double prune_to_fit(ByteWriter& packed, double spent) const {
    const double quarter = (1 - spent) / 4;
    const double coarse = unit(limit(spent + quarter), limit(spent + quarter) - limit(spent));
    RankGrid grid(coarse, entries.weight());
    if (!grid.is_usable()) return spent;
    std::vector<SummaryEntry> rounded(entries.size);
    for (std::size_t i = 0; i < entries.size; ++i) rounded[i] = grid.restore(grid.round(entries[i]));
    std::vector<SummaryEntry> kept;
    kept.reserve(entries.size);
    // A guess that spares hopeless attempts. Coarser ranks save up to four bytes of an entry.
    double entry_bytes = static_cast<double>(packed.bytes().size()) / static_cast<double>(entries.size) - 4;
    for (int quarters = 1; quarters <= 4; ++quarters) {
      const double now_spent = std::min(spent + quarters * quarter, 1.0);
      kept.clear();
      prune_to_gap(Solo(), {rounded.data(), rounded.size()}, rule.max_bin, limit(now_spent),
                   [&](const SummaryEntry& entry) { kept.push_back(entry); });
      if (entry_bytes * static_cast<double>(kept.size()) > most_summary_bytes) continue;
      std::optional<ByteWriter> shorter = pack_entries({kept.data(), kept.size()}, coarse, false);
      if (!shorter) break;
      entry_bytes = static_cast<double>(shorter->bytes().size()) / static_cast<double>(kept.size());
      if (shorter->bytes().size() > most_summary_bytes) continue;
      packed = std::move(*shorter);
      if (kept.size() < entries.size) header.lossy = 1;
      return now_spent;
    }
    return spent;
  }
};

}  // namespace

PackedSummaries pack_summaries(const SketchData& sketch, Pruning pruning) {
  const SummaryTable& table = sketch.summaries;
  const double budget = error_budget(sketch.options);
  // Whoever raises `max_error` has traded error for size already, and may count on the half that pushes leave.
  const bool may_prune = pruning == Pruning::to_fit && sketch.options.max_error <= Options().max_error;
  PackedSummaries result{.plain = {.headers = table.headers, .domains = table.domains}, .spent = sketch.spent};
  for (std::uint64_t slot = 0; slot < table.features(); ++slot) {
    const std::span<const SummaryEntry> entries = table.of(slot);
    std::optional<ByteWriter> packed;
    if (entries.size() > block_entries) {
      const LimitedSummary summary{{entries.data(), entries.size()},
                                   result.plain.headers[slot],
                                   rule_for_summary(sketch.schema.rule(slot, sketch.options), budget),
                                   budget};
      packed = summary.pack(sketch.spent);
      if (may_prune && packed && packed->bytes().size() > most_summary_bytes)
        result.spent = std::max(result.spent, summary.prune_to_fit(*packed, sketch.spent));
    }
    if (packed) {
      result.packed.emplace(slot, std::move(*packed));
    } else {
      result.plain.entries.insert(result.plain.entries.end(), entries.begin(), entries.end());
    }
    result.plain.offsets.push_back(result.plain.entries.size());
  }
  return result;
}

void PackedSummaries::put_section(ByteWriter& out) const {
  if (packed.empty()) return;
  // The section is most of a sketch, so it is written in place and not through `ByteWriter::put_section`.
  std::uint64_t size = (2 + packed.size()) * sizeof(std::uint64_t);
  std::uint64_t entries = 0;
  for (const auto& [slot, own] : packed) {
    size += own.bytes().size();
    entries += load<std::uint64_t>(own.bytes().data());
  }
  out.put(Section::packed_summaries);
  out.put(size);
  out.put(entries);
  out.put_each(packed, [&](const auto& own) { out.put(own.first); });
  for (const auto& [slot, own] : packed) out.put_bytes(own.bytes());
}

void unpack_summaries(ByteReader& in, SummaryTable& table) {
  const auto added = in.get<std::uint64_t>();
  require_sound(added / block_entries <= in.left() / least_block_bytes, "a length exceeds the bytes that follow it");
  const std::vector<std::uint64_t> slots = in.get_array<std::uint64_t>();
  std::vector<SummaryEntry> entries;
  entries.reserve(table.entries.size() + added);
  std::vector<std::uint64_t> offsets{0};
  auto next = slots.begin();
  for (std::uint64_t slot = 0; slot < table.features(); ++slot) {
    const std::span<const SummaryEntry> plain = table.of(slot);
    entries.insert(entries.end(), plain.begin(), plain.end());
    if (plain.empty() && next != slots.end() && *next == slot) {
      unpack_entries(in, entries);
      ++next;
    }
    offsets.push_back(entries.size());
  }
  require_sound(next == slots.end() && entries.size() == table.entries.size() + added && in.left() == 0,
                "its packed summaries do not match the features");
  table.entries = std::move(entries);
  table.offsets = std::move(offsets);
}

}  // namespace quantbin::detail
