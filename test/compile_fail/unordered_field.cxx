// Expect: type has no ordering; specialize ScalarTraits

import quantbin;
import quantbin.more;
import quantbin.stages;

namespace qb = quantbin;

struct Colour {};

struct Car {
  Colour colour;
};

auto use(const Car (&cars)[2]) { return qb::quantize(qb::records(cars, &Car::colour)); }
