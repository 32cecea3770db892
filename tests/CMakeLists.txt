# One GoogleTest program for each layer. Tests may reach into their layer's private headers.
foreach(layer core io pipes reading_service)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*_test.cc)
  list(FILTER sources EXCLUDE REGEX /reading_service/gpu/)
  if(NOT sources)
    continue()
  endif()
  # The lower layers' tests can be built without the upper layers.
  set(library feedline)
  if(layer MATCHES "core|io")
    set(library feedline_${layer})
  endif()
  add_executable(${layer}_test ${sources})
  feedline_compile_options(${layer}_test)
  feedline_join_sources(${layer}_test)
  # Test code gains nothing from optimisation, and compiles several times faster without it.
  target_compile_options(${layer}_test PRIVATE -O0)
  target_include_directories(${layer}_test PRIVATE . ${PROJECT_SOURCE_DIR}/${layer}/src)
  target_link_libraries(${layer}_test PRIVATE ${library} deps::gtest_main deps::gmock deps::gtest
                                              deps::dlpack deps::fmt deps::hwy deps::jpeg
                                              Threads::Threads)
  add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
endforeach()

add_subdirectory(fuzz)
foreach(target io_test pipes_test fuzz_common)
  target_compile_definitions(${target} PRIVATE FEEDLINE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
endforeach()

# Nothing links to a module, so a build of only some programs would leave it out.
foreach(target io_test pipes_test fuzz_files_test fuzzer)
  if(TARGET ${target} AND TARGET feedline_ffmpeg)
    add_dependencies(${target} feedline_ffmpeg)
  endif()
endforeach()

add_subdirectory(reading_service/gpu)

find_package(MPI QUIET COMPONENTS C)

# A program from one source. One that includes mpi.h is built only where MPI is found.
function(feedline_add_program name source)
  file(STRINGS ${source} needs_mpi REGEX "^#include <mpi\\.h>")
  if(needs_mpi AND NOT MPI_C_FOUND)
    return()
  endif()
  add_executable(${name} ${source})
  feedline_compile_options(${name})
  target_link_libraries(${name} PRIVATE feedline Threads::Threads)
  if(needs_mpi)
    target_compile_definitions(${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
    target_link_libraries(${name} PRIVATE MPI::MPI_C)
  endif()
endfunction()

file(GLOB_RECURSE examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.cc)
# A user's own build of an example leaves CMake's probes beside it.
list(FILTER examples EXCLUDE REGEX /CMakeFiles/)
foreach(source IN LISTS examples)
  cmake_path(GET source STEM name)
  feedline_add_program(${name}_example ${source})
endforeach()
add_test(NAME workers_example COMMAND workers_example)

# The Python tests start this one under mpirun.
feedline_add_program(mpi_program programs/mpi_program.cc)

# A benchmark, which shares its code with a test.
feedline_add_program(rank_traffic ${PROJECT_SOURCE_DIR}/benchmarks/rank_traffic.cc)
target_include_directories(rank_traffic PRIVATE . ${PROJECT_SOURCE_DIR}/reading_service/src)
target_link_libraries(rank_traffic PRIVATE deps::fmt)

# The tests of slow storage preload this one.
add_library(slow_disk MODULE programs/slow_disk.cc)
feedline_compile_options(slow_disk)
target_link_libraries(slow_disk PRIVATE ${CMAKE_DL_LIBS})

# The chaos run preloads this one.
add_library(faulty_disk MODULE programs/faulty_disk.cc)
feedline_compile_options(faulty_disk)
target_compile_options(faulty_disk PRIVATE -U_FORTIFY_SOURCE)
target_include_directories(faulty_disk PRIVATE ${PROJECT_SOURCE_DIR}/core/include)
