# The only library that links to FFmpeg. It is loaded on first use, so programs run without it.
# FFmpeg_ROOT names another installation than the system's.
set(FFmpeg_ROOT "" CACHE PATH "Where FFmpeg is installed")
find_path(FEEDLINE_FFMPEG_INCLUDE libavformat/avformat.h HINTS ${FFmpeg_ROOT}/include
          PATH_SUFFIXES ffmpeg)
set(libraries "")
foreach(name avformat avcodec swscale avutil)
  find_library(FEEDLINE_${name}_LIBRARY ${name} HINTS ${FFmpeg_ROOT}/lib)
  list(APPEND libraries ${FEEDLINE_${name}_LIBRARY})
endforeach()
if(NOT FEEDLINE_FFMPEG_INCLUDE OR libraries MATCHES NOTFOUND)
  message(STATUS "FFmpeg was not found (libavcodec-dev libavformat-dev libswscale-dev), "
                 "so video and AAC are left out")
  return()
endif()
# ch_layout came with FFmpeg 5.1.
file(STRINGS ${FEEDLINE_FFMPEG_INCLUDE}/libavutil/frame.h is_recent REGEX "AVChannelLayout ch_layout")
if(NOT is_recent)
  message(STATUS "FFmpeg is older than 5.1, so video and AAC are left out")
  return()
endif()

add_library(feedline_ffmpeg MODULE decoder.cc demuxer.cc module.cc pictures.cc sound.cc video.cc)
feedline_compile_options(feedline_ffmpeg)
feedline_join_sources(feedline_ffmpeg)
target_include_directories(feedline_ffmpeg PRIVATE ../src)
target_include_directories(feedline_ffmpeg SYSTEM PRIVATE ${FEEDLINE_FFMPEG_INCLUDE})
target_link_libraries(feedline_ffmpeg PRIVATE feedline_io ${libraries})
set_target_properties(
  feedline_ffmpeg
  PROPERTIES CXX_VISIBILITY_PRESET hidden
             INSTALL_RPATH $ORIGIN
             INSTALL_RPATH_USE_LINK_PATH ON
             LIBRARY_OUTPUT_DIRECTORY ${FEEDLINE_LIBRARY_OUTPUT})
install(TARGETS feedline_ffmpeg LIBRARY DESTINATION ${FEEDLINE_LIBRARY_DESTINATION})
