# The tool and the Python package show that the API is enough for real programs, so they may use nothing that
# docs/api.md rules out.
cmake_minimum_required(VERSION 3.28)

file(GLOB sources "${ROOT}/tools/*.cpp" "${ROOT}/tools/*.hpp" "${ROOT}/tools/*.cppm" "${ROOT}/python/src/*")
# These give the table plan what only Python can read, as adapters/formats does for files.
list(FILTER sources EXCLUDE REGEX "/python/src/(decoders|table)\\.hpp$")
if(NOT sources)
  message(FATAL_ERROR "the tool's sources were not found")
endif()
foreach(source IN LISTS sources)
  file(STRINGS "${source}" lines REGEX "(^|[^_a-z])(detail|host|gpu)::|^import |<quantbin/")
  list(FILTER lines EXCLUDE REGEX "nlohmann::|^import quantbin(\\.(cuda|arrow|mpi|tool))?\\\\?;$")
  list(FILTER lines EXCLUDE REGEX "<quantbin/api/(batch|source|cuts_view|ellpack_view|summary|policy|error|arrow_batches)\\.hpp>")
  if(lines)
    message(SEND_ERROR "${source} goes beyond the public API: ${lines}")
  endif()
endforeach()
