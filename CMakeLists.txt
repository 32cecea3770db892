cmake_minimum_required(VERSION 3.22)
project(
  feedline
  VERSION 0.2.0
  DESCRIPTION "A data-pipeline engine for training jobs"
  LANGUAGES C CXX)

option(FEEDLINE_BUILD_PYTHON "Build the Python package" OFF)
option(FEEDLINE_BUILD_TESTS "Build the tests and the examples" OFF)
option(FEEDLINE_UNITY "Compile the sources of each folder together, for a quicker first build" ON)
option(FEEDLINE_WERROR "Treat compiler warnings as errors" OFF)
set(FEEDLINE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Layers.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(core)
add_subdirectory(io)
add_subdirectory(pipes)
add_subdirectory(reading_service)

add_library(feedline INTERFACE)
add_library(feedline::feedline ALIAS feedline)
target_link_libraries(feedline INTERFACE feedline_reading_service)
target_include_directories(feedline INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

if(FEEDLINE_BUILD_PYTHON)
  add_subdirectory(python_bindings)
endif()
if(FEEDLINE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
