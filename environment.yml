# The development toolchain. `./dev` creates it on first use and again whenever this file changes.
# `./dev demo` leaves out the packages marked "development", and those marked "cuda" unless there is a GPU.
name: quantbin
channels: [conda-forge]
dependencies:
  # Compilers and build tools
  - gxx=15
  - clangxx=22  # development
  - clang-tools=22  # development
  - compiler-rt=22  # development
  - sysroot_linux-64=2.28
  - cmake>=4.4
  - ninja
  - ccache  # cuda
  # The core library
  - tbb-devel
  - libhwy
  - range-v3
  - xxhash
  - fast_float
  # Optional components
  - cuda-version=13.0  # cuda
  - cuda-nvcc  # cuda
  - cuda-cudart-dev  # cuda
  - cuda-cudart-static  # cuda
  - libarrow
  - libparquet
  - openmpi  # development
  # The command line tool
  - cli11
  - indicators
  - libutf8proc
  - nlohmann_json
  # The Python package
  - python=3.12  # development
  - nanobind=2.12  # development
  - scikit-build-core  # development
  - pip  # development
  - wheel  # development
  # Tests
  - doctest  # development
  - eigen  # development
  - mdspan  # development
