module;
#include <new>
#include <vector>

/// Our templates are instantiated in the importer, where GCC looks for these names of the standard library. An
/// importer that includes nothing would not have them.
export module quantbin.core:bare_importers;

// NOLINTBEGIN(misc-unused-using-decls)
export using ::operator new;

#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE < 16
// The operators of `std::vector`'s iterators.
export namespace __gnu_cxx {
using __gnu_cxx::operator==, __gnu_cxx::operator<=>, __gnu_cxx::operator+, __gnu_cxx::operator-;
}  // namespace __gnu_cxx
#endif
// NOLINTEND(misc-unused-using-decls)
