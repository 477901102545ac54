module;
#include <vector>

/// Our templates are instantiated in the importer, where argument-dependent lookup does not find the operators
/// of `std::vector`'s iterators unless it includes <vector> itself.
export module quantbin.core:bare_importers;

#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE < 16
export namespace __gnu_cxx {
// NOLINTNEXTLINE(misc-unused-using-decls)
using __gnu_cxx::operator==, __gnu_cxx::operator<=>, __gnu_cxx::operator+, __gnu_cxx::operator-;
}  // namespace __gnu_cxx
#endif
