// Expect: wrong order of stages: this stage reads a source, not a sketch

import quantbin;

namespace qb = quantbin;

auto use(qb::Sketch<>& sketch, const qb::Cuts& cuts) { return sketch | qb::compress<qb::Ellpack>(cuts); }
