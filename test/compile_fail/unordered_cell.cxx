// Expect: type has no ordering; specialize ScalarTraits

import quantbin;

namespace qb = quantbin;

struct Colour {};

struct Picture {
  int rows() const;
  int cols() const;
  Colour operator()(unsigned long row, unsigned long col) const;
};

auto use(const Picture& picture) { return qb::sketch(picture); }
