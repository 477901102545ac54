#pragma once

#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>
#include <span>

namespace quantbin::host {

/// Packs symbols into the target from one of its cells on, and may go on to later rows. It may overwrite them. `Symbol`
/// is an unsigned integer of 8, 16 or 32 bits, which holds the format's. Threads may write neighbouring stretches at
/// once: the two words that can be shared are updated atomically.
template <class Symbol>
void write_symbols(std::span<Symbol> symbols, const detail::PackTarget& target, std::uint64_t row,
                   std::uint64_t col = 0);

}  // namespace quantbin::host
