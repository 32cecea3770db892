# The same targets make the fuzzer, under libFuzzer, and in every build the tests that replay them.
# Those in files/ need only the lower layers, so that a quick build can have them alone.
function(feedline_add_fuzz_part name layer)
  add_library(${name} OBJECT ${ARGN})
  feedline_compile_options(${name})
  feedline_join_sources(${name})
  target_compile_options(${name} PRIVATE -O0)
  if(FEEDLINE_SANITIZE MATCHES fuzzer-no-link)
    target_compile_options(${name} PRIVATE -fno-sanitize=fuzzer-no-link)
  endif()
  target_include_directories(${name} PUBLIC .. ${PROJECT_SOURCE_DIR}/include
                                     PRIVATE ${PROJECT_SOURCE_DIR}/${layer}/src)
  target_link_libraries(${name} PUBLIC feedline_${layer} deps::fmt deps::isal deps::jpeg
                                       deps::protozero deps::sndfile Threads::Threads)
endfunction()

file(GLOB files_sources CONFIGURE_DEPENDS files/*.cc)
file(GLOB loader_sources CONFIGURE_DEPENDS loader/*.cc)
feedline_add_fuzz_part(fuzz_common io files.cc target.cc)
feedline_add_fuzz_part(fuzz_files io ${files_sources})
feedline_add_fuzz_part(fuzz_loader reading_service ${loader_sources})
feedline_add_fuzz_part(fuzz_replay io replay_test.cc)
target_compile_definitions(fuzz_replay
                           PRIVATE FEEDLINE_FUZZ_FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")

foreach(part fuzz_files fuzz_loader)
  add_executable(${part}_test)
  feedline_compile_options(${part}_test)
  target_link_libraries(${part}_test PRIVATE ${part} fuzz_common fuzz_replay deps::gtest_main
                                             deps::gtest)
  add_test(NAME ${part} COMMAND ${part}_test --gtest_brief=1)
endforeach()

if(FEEDLINE_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fuzzer fuzzer.cc)
  feedline_compile_options(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_common fuzz_files fuzz_loader)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  # Optimising instrumented code takes long, and pays only for the parsers of files.
  target_compile_options(feedline_pipes PRIVATE -O0)
  target_compile_options(feedline_reading_service PRIVATE -O0)
endif()
