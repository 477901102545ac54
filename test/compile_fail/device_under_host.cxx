// Expect: the source is in device memory, which Host cannot read

import quantbin;

namespace qb = quantbin;

auto use(const float* values) { return qb::on_device(qb::dense(values, 2, 2), nullptr) | qb::sketch(qb::Host()); }
