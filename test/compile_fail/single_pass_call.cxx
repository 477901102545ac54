// Expect: quantize reads its source twice, but this one is single-pass

import quantbin;

namespace qb = quantbin;

struct Once {
  const qb::TypedBatch<qb::BatchLayout::dense>* next();
};

auto use(Once& source) { return qb::quantize(source, {.max_bin = 16}); }
