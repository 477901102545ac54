# The headers that own_code.cpp is built against. The version must be that of clang-tools in the toolchain.
name: quantbin-lint
channels: [conda-forge]
dependencies:
  - clangdev=22
