include("${PROJECT_SOURCE_DIR}/cmake/Embed.cmake")

# ferry_internals is everything below the C API, so that unit tests can link it too.
add_library(ferry_internals OBJECT
  support/error.cpp support/text.cpp
  os/backoff.cpp os/cpus.cpp os/files.cpp os/host_copy.cpp os/host_memory.cpp os/last_error.cpp os/locks.cpp
  os/numa.cpp os/parallel.cpp os/process.cpp os/settings.cpp os/shared_file.cpp os/workers.cpp
  array/cpu.cpp array/cpu_convert.cpp array/cpu_move.cpp array/cutter.cpp array/layout.cpp
  driver/kernel.cpp driver/registry.cpp
  trace/trace.cpp trace/trace_file.cpp
  exec/batch_chunks.cpp exec/boxes.cpp exec/built_in.cpp exec/channel.cpp exec/executor.cpp exec/fill.cpp
  exec/gather.cpp exec/host_view.cpp exec/peer.cpp exec/pipeline.cpp exec/staging.cpp exec/strided_chunks.cpp
  exec/strided_kernels.cpp
  order/failure_log.cpp order/footprint.cpp order/hazard_map.cpp order/hazards.cpp order/lane.cpp
  order/lane_blocking.cpp order/lane_deadlock.cpp order/lane_trace.cpp order/lane_workers.cpp order/poison.cpp
  order/progress.cpp order/timeline.cpp
  memory/address_index.cpp memory/pins.cpp memory/pool.cpp memory/tracked_block.cpp
  dialect/built_ins.cpp dialect/condition.cpp dialect/constant.cpp dialect/declarations.cpp dialect/declarators.cpp
  dialect/expressions.cpp dialect/initializers.cpp dialect/macros.cpp dialect/nesting.cpp dialect/operators.cpp
  dialect/parser.cpp dialect/pragmas.cpp dialect/predefined.cpp dialect/preprocessor.cpp dialect/program.cpp
  dialect/specifiers.cpp dialect/statements.cpp dialect/token.cpp dialect/translate.cpp dialect/type.cpp
  dialect/value.cpp
  compiler/cache.cpp compiler/compiler_macros.cpp compiler/disk_cache.cpp compiler/load.cpp compiler/options.cpp
  compiler/prelude.cpp compiler/source.cpp
  objects/allocator.cpp objects/buffer.cpp objects/context.cpp objects/contexts.cpp objects/event.cpp
  objects/host_function.cpp objects/kernel.cpp objects/stream.cpp objects/task.cpp objects/wrap.cpp
  plan/batch.cpp plan/bounce_buffers.cpp plan/built_in_kernels.cpp plan/copy.cpp plan/fill.cpp plan/launch.cpp
  plan/launch_checks.cpp plan/operation.cpp plan/strided.cpp plan/waves.cpp
  interop/adoption.cpp interop/bracket.cpp interop/exports.cpp interop/imports.cpp interop/ticket.cpp)
ferry_embed(kernels array/device/arguments.h array/convert.h array/device/kernels.cl)
set_property(SOURCE compiler/cache.cpp PROPERTY COMPILE_DEFINITIONS "FERRY_VERSION_TEXT=\"${PROJECT_VERSION}\"")
string(COMPARE EQUAL "${FERRY_SANITIZE}" "" unsanitized)
# These leave most vector code to the compiler. Their loops run with traps off, so it may select, not branch.
set_property(SOURCE array/cpu_convert.cpp array/cpu_move.cpp PROPERTY COMPILE_OPTIONS
             -fno-trapping-math $<$<AND:$<NOT:$<CONFIG:Debug>>,${unsanitized}>:-O3>)
# GCC 12 takes the unused alternatives of a std::variant that is moved for uninitialised reads.
target_compile_options(ferry_internals PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> -fno-plt)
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
target_compile_options(gpuferry PRIVATE -fno-semantic-interposition $<TARGET_PROPERTY:ferry_internals,COMPILE_OPTIONS>)
target_link_libraries(gpuferry PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: its threads and its exit handler must survive dlclose().
target_link_options(gpuferry PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                    "LINKER:-z,nodelete")
set_target_properties(gpuferry PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
