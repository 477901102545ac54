// Expect: wrong order of stages: this stage must follow sketch

import quantbin;

namespace qb = quantbin;

qb::Cuts use(const float* values) { return qb::dense(values, 2, 2) | qb::make_cuts(); }
