#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace testing {

/// Rewrites the checksums of stored bytes by docs/format.md, as a careless or hostile writer would, so that a change
/// reaches the checks behind them. Any bytes will do.
void mend_checksums(std::span<std::byte> stored);

inline std::string with_checksums_mended(std::string stored) {
  mend_checksums(std::as_writable_bytes(std::span(stored)));
  return stored;
}

}  // namespace testing
