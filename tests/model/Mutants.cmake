# Builds of the library that each lack one wait, or one rule. The model must catch every one.

# ferry_add_mutant(NAME FILE OLD NEW)
# Links the library's own objects with a copy of lib/FILE in which the text OLD is replaced by NEW.
function(ferry_add_mutant name file old new)
  set(target ferry_mutant_${name})
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  set(source "${PROJECT_SOURCE_DIR}/lib/${file}")
  set(script "${CMAKE_CURRENT_SOURCE_DIR}/Mutate.cmake")
  file(GENERATE OUTPUT "${folder}/old.txt" CONTENT "${old}")
  file(GENERATE OUTPUT "${folder}/new.txt" CONTENT "${new}")
  add_custom_command(OUTPUT "${folder}/mutated.cpp" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${source}" "-DFOLDER=${folder}" -P "${script}"
    DEPENDS "${source}" "${script}" "${folder}/old.txt" "${folder}/new.txt")

  add_library(${target} SHARED "${folder}/mutated.cpp" $<TARGET_OBJECTS:gpuferry>
              "$<FILTER:$<TARGET_OBJECTS:ferry_internals>,EXCLUDE,/${file}[.]o$>")
  add_dependencies(${target} gpuferry)
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:ferry_internals,INCLUDE_DIRECTORIES>)
  target_compile_options(${target} PRIVATE -O1 -w -fno-access-control)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE $<TARGET_PROPERTY:gpuferry,LINK_OPTIONS> "LINKER:--no-undefined")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME gpuferry SOVERSION ${PROJECT_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY "$<1:${folder}>" CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)

  ferry_add_test(NAME model.mutant.${name}
                 COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/check_mutant.sh" $<TARGET_FILE:ferry_model> "${folder}")
endfunction()

set(wait_for_writer "if (segment.write.clock != own)")
ferry_add_mutant(read_after_write core/tracker.cpp "${wait_for_writer}" "if (writes) ${wait_for_writer}")
ferry_add_mutant(write_after_write core/tracker.cpp "${wait_for_writer}" "if (!writes) ${wait_for_writer}")
ferry_add_mutant(write_after_read core/tracker.cpp "if (read.clock != own)" "if (false)")

# A buffer does not inherit the work that still holds its block.
set(take_block "pool_.take(size, stream, patience));")
ferry_add_mutant(pool_reuse core/allocator.cpp "${take_block}" "${take_block}
  std::destroy_at(&block.record().tracker);
  std::construct_at(&block.record().tracker);")

# A launch does not wait for earlier work on its arguments.
set(find_waits "claim.prepare(*this, waits_);")
ferry_add_mutant(launch core/lane.cpp "${find_waits}" "${find_waits}
  if (work.bytes == Work::unknown_length)
    waits_.clear();")

# What a launch does to its host arguments is not tracked.
ferry_add_mutant(host_argument kernel/launch.cpp "(argument.buffer ? *argument.buffer : *wraps.back())"
                 "if (argument.buffer) (*argument.buffer)")

# A strided copy lifts the poison between its elements.
ferry_add_mutant(gaps copy/strided.cpp "footprint.mark_sparse();" ";")

# What a batch reads is not tracked.
ferry_add_mutant(batch_reads copy/waves.cpp
                 "add_uses(reads, &Entry::src, &Entry::src_offset, Access::read, footprint);" "")

# Queued work waits only for streams of its own driver.
if(FERRY_TEST_DEVICES MATCHES ",")
  ferry_add_mutant(cross_vendor core/lane.cpp "${find_waits}" "${find_waits}
    waits_.erase_if([&](Mark wait) {
      const driver::Session *other = of(wait).session_;
      return other && std::string_view(other->info().driver) != session_.load()->info().driver;
    });")
else()
  message(STATUS "gpuferry: no cross-vendor mutant, since the tests have only one driver")
endif()
