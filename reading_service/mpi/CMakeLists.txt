# The only library that links to MPI. It is loaded on first use, so programs run without it.
find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "MPI was not found (libopenmpi-dev), so the MPI backend is left out")
  return()
endif()

add_library(feedline_mpi MODULE communicator.cc lifetime.cc module.cc multiplexer.cc)
feedline_compile_options(feedline_mpi)
feedline_join_sources(feedline_mpi)
target_compile_definitions(feedline_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_include_directories(feedline_mpi PRIVATE ../src)
target_link_libraries(feedline_mpi PRIVATE feedline_reading_service deps::fmt MPI::MPI_C
                                           Threads::Threads)
set_target_properties(
  feedline_mpi
  PROPERTIES CXX_VISIBILITY_PRESET hidden
             INSTALL_RPATH $ORIGIN
             INSTALL_RPATH_USE_LINK_PATH ON
             LIBRARY_OUTPUT_DIRECTORY ${FEEDLINE_LIBRARY_OUTPUT})
install(TARGETS feedline_mpi LIBRARY DESTINATION ${FEEDLINE_LIBRARY_DESTINATION})
