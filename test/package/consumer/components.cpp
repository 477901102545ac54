// Links every optional component of an installed package, and calls into each. It needs neither a GPU nor a launcher.

#include <mpi.h>
#include <quantbin.h>

#include <cstdio>
#include <fstream>

import quantbin;
import quantbin.arrow;
import quantbin.cuda;
import quantbin.mpi;
namespace qb = quantbin;

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::ofstream(argv[1]) << "size,kind\n1,oak\n2,elm\n";
  const auto page = qb::quantize(qb::open_files({argv[1]}));
  std::printf("%d GPUs; C library %s\n", qb::cuda_device_count(), qb_version());
  try {
    const qb::MpiCommunicator world(MPI_COMM_WORLD);
    return 1;
  } catch (const qb::UsageError&) {  // MPI is not running.
    return page.view().bin(0, 1) == 1 && page.view().bin(1, 0) == 1 ? 0 : 1;
  }
}
