// `quantbin.mpi`, on two ranks.

#include <mpi.h>

#include "api/api.hpp"

import quantbin.mpi;

using namespace api;

static_assert(qb::Communicator<qb::MpiCommunicator>);

TEST_CASE("api: MPI ranks are workers") {
  MPI_Init(nullptr, nullptr);
  {
    const qb::MpiCommunicator world(MPI_COMM_WORLD);
    REQUIRE(world.size() == 2);
    std::array sent{static_cast<std::byte>(world.rank())};
    world.rank() == 1 ? world.send(0, sent) : world.receive(1, sent);
    CHECK(sent[0] == std::byte{1});
    const auto half = qb::dense(&cells[4 * static_cast<std::size_t>(world.rank())], 2, 2);
    CHECK(qb::quantize(half, world).cuts().values<double>(0) == Numbers{2, 3, 4});
  }
  MPI_Finalize();
}
