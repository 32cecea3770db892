feedline_add_layer(io)
target_link_libraries(feedline_io PUBLIC feedline_core PRIVATE deps::fmt)

# Image codecs.
target_link_libraries(feedline_io PRIVATE deps::hwy deps::jpeg deps::png deps::webp deps::webpdemux)

# Sound.
target_link_libraries(feedline_io PRIVATE deps::mpg123 deps::sndfile)
add_subdirectory(soxr)

# Files and compression.
target_link_libraries(feedline_io PRIVATE deps::bzip2 deps::isal deps::lzma deps::protozero
                                          deps::simdjson deps::zip deps::zstd Threads::Threads)

# Text.
target_link_libraries(feedline_io PRIVATE deps::icu deps::icu_detector)

# Remote files.
target_link_libraries(feedline_io PRIVATE deps::asio deps::curl deps::xxhash)

# Video and AAC, in a module that is loaded on demand.
target_link_libraries(feedline_io PRIVATE ${CMAKE_DL_LIBS})
add_subdirectory(ffmpeg)
