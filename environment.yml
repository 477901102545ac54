# The development toolchain. `./dev` creates it on first use and again whenever this file changes.
name: quantbin
channels: [conda-forge]
dependencies:
  # Compilers and build tools
  - gxx=15
  - clangxx=22
  - clang-tools=22
  - compiler-rt=22
  - sysroot_linux-64=2.28
  - cmake>=4.4
  - ninja
  - ccache
  # The core library
  - tbb-devel
  - libhwy
  - range-v3
  - xxhash
  - fast_float
  # Optional components
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-cudart-static
  - libarrow
  - libparquet
  - openmpi
  # The command line tool
  - cli11
  - nlohmann_json
  # Tests
  - doctest
