// Each rank quantizes its own rows under the cuts of all. Run it with: mpirun -n 3 example_mpi

#include <mpi.h>

#include <cstdio>
#include <numeric>
#include <vector>

import quantbin;
import quantbin.mpi;

namespace qb = quantbin;

namespace {

/// Rank r holds the numbers from 1,000 r on, so with four bins to a rank its first row is in bin 4 r.
bool quantize_own_rows() {
  const qb::MpiCommunicator world(MPI_COMM_WORLD);
  std::vector<int> values(1000);
  std::iota(values.begin(), values.end(), 1000 * world.rank());
  const qb::Options options{.max_bin = 4U * static_cast<unsigned>(world.size()), .exact = true};
  const auto page = qb::quantize(qb::dense(values, 1000, 1), world, options);
  const unsigned bin = page.view().bin(0, 0);
  std::printf("rank %d starts in bin %u of %u\n", world.rank(), bin, page.cuts().bins(0));
  return bin == 4U * static_cast<unsigned>(world.rank());
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const bool right = quantize_own_rows();
  MPI_Finalize();
  return right ? 0 : 1;
}
