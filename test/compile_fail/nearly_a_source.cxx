// Expect: must give an optional batch or a pointer to one

import quantbin;

namespace qb = quantbin;

struct Endless {
  qb::TypedBatch<qb::BatchLayout::dense> next();
};

auto use(Endless& source, const qb::Cuts& cuts) { return qb::quantize(qb::Host(), source, cuts); }
