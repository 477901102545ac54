// Expect: type has no ordering; specialize ScalarTraits

import quantbin;

namespace qb = quantbin;

struct Colour {};

struct Car {
  Colour colour;
};

auto use(const Car (&cars)[2]) { return qb::quantize(qb::records(cars, &Car::colour)); }
