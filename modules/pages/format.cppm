module;
#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>

export module quantbin.pages:format;

import quantbin.core;
import quantbin.cuts;

export namespace quantbin {

/// What decides a page's format besides its cuts.
struct PageShape {
  std::uint64_t longest_row = 0;  ///< In stored cells; a row of a dense batch stores them all.
  bool missing = false;           ///< Whether any cell is missing.
};

/// The smallest format that holds rows of this shape.
[[nodiscard]] EllpackFormat ellpack_format(const Cuts& cuts, PageShape shape);

namespace detail {

/// The most demanding shape that the format holds.
PageShape shape_of(const EllpackFormat& format);

}  // namespace detail
}  // namespace quantbin
