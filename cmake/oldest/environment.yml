# The oldest version of each thing that configuring accepts, for `./dev oldest`. The calls of
# quantbin_require_version and quantbin_find_package name the same ones.
name: quantbin-oldest
channels: [conda-forge]
dependencies:
  - clangxx=18
  - clang-tools=18
  - gxx=13
  - sysroot_linux-64=2.28
  - cmake=3.28.3
  - ninja=1.11
  - tbb-devel=2021.11
  - libhwy=1.3
  - range-v3=0.12
  - xxhash=0.8
  - fast_float=8.0
  - libarrow=21.0
  - libparquet=21.0
  - cli11=2.6
  - indicators
  - libutf8proc
  - nlohmann_json=3.11
  - doctest
  - eigen=3.4
  - mdspan
