include("${PROJECT_SOURCE_DIR}/cmake/Embed.cmake")

# ferry_internals is everything below the C API, so that unit tests can link it too.
add_library(ferry_internals OBJECT
  support/elf.cpp support/error.cpp support/files.cpp support/host_copy.cpp support/host_memory.cpp
  support/locks.cpp support/parallel.cpp support/process.cpp support/program.cpp
  support/numa.cpp support/settings.cpp support/text.cpp support/trace_file.cpp support/workers.cpp
  driver/channel.cpp driver/kernel.cpp driver/registry.cpp
  array/cpu.cpp array/cpu_convert.cpp array/cpu_move.cpp
  memory/pool.cpp memory/staging.cpp
  core/allocator.cpp core/buffer.cpp core/context.cpp core/contexts.cpp core/event.cpp core/footprint.cpp
  core/adoption.cpp core/bracket.cpp core/lane_trace.cpp core/trace.cpp
  core/host_function.cpp core/host_map.cpp core/lane.cpp core/pins.cpp core/poison.cpp core/progress.cpp
  core/raw_poison.cpp core/stream.cpp core/timeline.cpp core/tracker.cpp core/wrap.cpp
  core/exports.cpp core/imports.cpp core/ticket.cpp support/shared_file.cpp
  compile/cache.cpp compile/disk_cache.cpp compile/load.cpp compile/prelude.cpp
  copy/batch.cpp copy/batch_cargo.cpp copy/batch_work.cpp copy/boxes.cpp copy/built_in.cpp copy/copy.cpp
  copy/copy_work.cpp copy/fill.cpp copy/gather.cpp copy/host_view.cpp copy/peer.cpp copy/route.cpp
  copy/staged.cpp copy/strided.cpp copy/strided_cargo.cpp copy/strided_kernels.cpp copy/strided_work.cpp
  copy/waves.cpp
  dialect/built_ins.cpp dialect/condition.cpp dialect/constant.cpp dialect/declarations.cpp
  dialect/declarators.cpp dialect/expressions.cpp dialect/initializers.cpp dialect/macros.cpp
  dialect/nesting.cpp dialect/operators.cpp dialect/parser.cpp dialect/pragmas.cpp dialect/predefined.cpp
  dialect/preprocessor.cpp dialect/program.cpp dialect/specifiers.cpp dialect/statements.cpp dialect/token.cpp
  dialect/translate.cpp dialect/type.cpp dialect/value.cpp
  kernel/compiler_macros.cpp kernel/fit.cpp kernel/host_kernel.cpp kernel/host_source.cpp
  kernel/host_toolchain.cpp kernel/kernel.cpp kernel/launch.cpp kernel/launch_work.cpp kernel/options.cpp
  kernel/source.cpp kernel/stand_ins.cpp)
target_sources(ferry_internals PRIVATE array/cutter.cpp array/layout.cpp core/task.cpp support/last_error.cpp)
ferry_embed(kernels array/device/arguments.h array/convert.h array/device/kernels.cl)
set_property(SOURCE compile/cache.cpp PROPERTY COMPILE_DEFINITIONS "FERRY_VERSION_TEXT=\"${PROJECT_VERSION}\"")
string(COMPARE EQUAL "${FERRY_SANITIZE}" "" unsanitized)
# These leave most vector code to the compiler. Their loops run with traps off, so it may select, not branch.
set_property(SOURCE array/cpu_convert.cpp array/cpu_move.cpp PROPERTY COMPILE_OPTIONS
             -fno-trapping-math $<$<AND:$<NOT:$<CONFIG:Debug>>,${unsanitized}>:-O3>)
target_include_directories(ferry_internals PUBLIC . "${PROJECT_SOURCE_DIR}/include")
target_include_directories(ferry_internals PRIVATE "${PROJECT_BINARY_DIR}/generated")
target_link_libraries(ferry_internals PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(ferry_internals PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
add_subdirectory("${PROJECT_SOURCE_DIR}/backends" backends)

set(library_type SHARED)
if(FERRY_FOR_CARGO) # The Rust crate's build script sets it.
  set(library_type STATIC)
endif()
add_library(gpuferry ${library_type}
  api/array.cpp api/share.cpp
  api/buffer.cpp api/checks.cpp api/context.cpp api/copy.cpp api/device.cpp api/event.cpp api/handles.cpp
  api/kernel.cpp api/native.cpp api/status.cpp api/stream.cpp $<TARGET_OBJECTS:ferry_internals>)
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
