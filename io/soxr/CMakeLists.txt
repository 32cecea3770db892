# The only library that links to soxr. It is loaded when a sound is first resampled, because soxr
# brings OpenMP along, which would read its settings before the program and torch have made them.
add_library(feedline_soxr MODULE module.cc)
feedline_compile_options(feedline_soxr)
target_include_directories(feedline_soxr PRIVATE ../src)
target_link_libraries(feedline_soxr PRIVATE deps::soxr)
set_target_properties(
  feedline_soxr PROPERTIES INSTALL_RPATH $ORIGIN LIBRARY_OUTPUT_DIRECTORY ${FEEDLINE_LIBRARY_OUTPUT})
add_dependencies(feedline_io feedline_soxr)
install(TARGETS feedline_soxr LIBRARY DESTINATION ${FEEDLINE_LIBRARY_DESTINATION})
