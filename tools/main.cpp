// The tool with every optional component of this build.

#ifdef QUANTBIN_TOOL_MPI
#include <mpi.h>
#endif

#include <functional>

import quantbin;
import quantbin.tool;
#ifdef QUANTBIN_TOOL_ARROW
import quantbin.arrow;
#endif
#ifdef QUANTBIN_TOOL_MPI
import quantbin.mpi;
#endif

namespace quantbin::tool {
void write_parquet(BinTable& table, const ByteSink& sink);  // In parquet_writer.cpp, which only a build with Arrow has.
}  // namespace quantbin::tool

int main(int argc, char** argv) {
  quantbin::tool::Components components;
#ifdef QUANTBIN_TOOL_ARROW
  components.open_files = [](const auto& paths, const auto& options) { return quantbin::open_files(paths, options); };
  components.write_parquet = quantbin::tool::write_parquet;
#endif
#ifdef QUANTBIN_TOOL_MPI
  components.on_mpi_ranks = [](const std::function<int(quantbin::CommunicatorRef)>& work) {
    int granted = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
    int status = 0;
    {
      quantbin::MpiCommunicator world(MPI_COMM_WORLD);
      status = work(world);
    }
    MPI_Finalize();
    return status;
  };
#endif
  return quantbin::tool::run(argc, argv, components);
}
