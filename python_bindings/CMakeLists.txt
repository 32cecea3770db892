execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
# pip puts nanobind in a new folder for each build. Behind a link its sources keep their paths, so
# that ccache finds what was compiled before.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/site-packages)
file(CREATE_LINK ${NB_DIR} ${PROJECT_BINARY_DIR}/site-packages/nanobind SYMBOLIC)
set(NB_DIR ${PROJECT_BINARY_DIR}/site-packages/nanobind)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NB_DOMAIN feedline NOMINSIZE ${sources})
feedline_compile_options(_native)
feedline_join_sources(_native)
target_compile_options(_native PRIVATE -O2)
target_include_directories(_native PRIVATE src)
target_compile_definitions(_native PRIVATE FEEDLINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(_native PRIVATE feedline deps::dlpack deps::fmt)

if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS _native LIBRARY DESTINATION feedline)
else()
  # <build>/python holds the package as links to its sources, so that edits need no rebuild.
  set(package ${PROJECT_BINARY_DIR}/python/feedline)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS feedline/[a-z]* feedline/_[a-z]* feedline/__*.py)
  file(MAKE_DIRECTORY ${package})
  foreach(entry IN LISTS entries)
    cmake_path(GET entry FILENAME name)
    file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
  endforeach()

  # Lightning finds Feedline's callbacks through the entry points, which pip would install.
  set(project_file ${PROJECT_SOURCE_DIR}/pyproject.toml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${project_file})
  file(READ ${project_file} project)
  string(REGEX MATCHALL "\\[project\\.entry-points\\.[^\n]+\n([^\n]+\n)+" groups "${project}")
  string(REGEX REPLACE "project\\.entry-points\\.|[\";]" "" groups "${groups}")
  set(metadata ${PROJECT_BINARY_DIR}/python/feedline.dist-info)
  file(WRITE ${metadata}/entry_points.txt "${groups}")
  file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: feedline\nVersion: ${PROJECT_VERSION}\n")
endif()
