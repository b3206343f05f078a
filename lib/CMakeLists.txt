# ferry_internals is everything below the C API, so that unit tests can link it too.
add_library(ferry_internals OBJECT
  support/elf.cpp support/error.cpp support/files.cpp support/host_copy.cpp support/host_memory.cpp
  support/locks.cpp support/parallel.cpp support/process.cpp support/program.cpp
  support/settings.cpp support/workers.cpp
  driver/channel.cpp driver/kernel.cpp driver/registry.cpp
  memory/pool.cpp memory/staging.cpp
  core/allocator.cpp core/buffer.cpp core/context.cpp core/contexts.cpp core/event.cpp core/footprint.cpp
  core/host_function.cpp core/host_map.cpp core/lane.cpp core/pins.cpp core/poison.cpp core/progress.cpp
  core/raw_poison.cpp core/stream.cpp core/timeline.cpp core/tracker.cpp core/wrap.cpp
  copy/copy.cpp copy/copy_work.cpp copy/fill.cpp copy/peer.cpp copy/route.cpp copy/staged.cpp
  kernel/cache.cpp kernel/disk_cache.cpp kernel/fit.cpp kernel/host_kernel.cpp kernel/host_source.cpp
  kernel/host_toolchain.cpp kernel/kernel.cpp kernel/launch.cpp kernel/launch_work.cpp kernel/outline.cpp
  kernel/prelude.cpp kernel/source.cpp kernel/spelling.cpp kernel/stand_ins.cpp)
set_property(SOURCE kernel/cache.cpp PROPERTY COMPILE_DEFINITIONS "FERRY_VERSION_TEXT=\"${PROJECT_VERSION}\"")
target_include_directories(ferry_internals PUBLIC . "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(ferry_internals PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(ferry_internals PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
add_subdirectory("${PROJECT_SOURCE_DIR}/backends" backends)

add_library(gpuferry SHARED
  api/buffer.cpp api/checks.cpp api/context.cpp api/copy.cpp api/device.cpp api/event.cpp api/handles.cpp
  api/kernel.cpp api/status.cpp api/stream.cpp $<TARGET_OBJECTS:ferry_internals>)
add_library(gpuferry::gpuferry ALIAS gpuferry)
target_include_directories(gpuferry PRIVATE .
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_definitions(gpuferry PRIVATE FERRY_VERSION_MAJOR=${PROJECT_VERSION_MAJOR}
  FERRY_VERSION_MINOR=${PROJECT_VERSION_MINOR} FERRY_VERSION_PATCH=${PROJECT_VERSION_PATCH})
target_compile_options(gpuferry PRIVATE -fno-semantic-interposition)
target_link_libraries(gpuferry PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: its threads and its exit handler must survive dlclose().
target_link_options(gpuferry PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                    "LINKER:-z,nodelete")
set_target_properties(gpuferry PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
