cmake_minimum_required(VERSION 3.30)
project(consumer LANGUAGES CXX)

if(QUANTBIN_URL)
  include(FetchContent)
  FetchContent_Declare(quantbin GIT_REPOSITORY "${QUANTBIN_URL}" GIT_TAG "${QUANTBIN_TAG}")
  FetchContent_MakeAvailable(quantbin)
else()
  find_package(quantbin REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE quantbin::quantbin)
