# A build of the library with the mutations of Mutations.cmake, and a test of each.
set(lib "${PROJECT_SOURCE_DIR}/lib")
set(output "${CMAKE_CURRENT_BINARY_DIR}/mutants")

macro(mutation name file)
  list(APPEND mutated ${file})
  if("${name}" STREQUAL cross_vendor AND NOT FERRY_TEST_DEVICES MATCHES ",")
    message(STATUS "gpuferry: no cross-vendor mutant, since the tests have only one driver")
  else()
    ferry_add_test(NAME model.mutant.${name} ENVIRONMENT FERRY_MUTANT=${name}
                   COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/check_mutant.sh" $<TARGET_FILE:ferry_model> "${output}")
  endif()
endmacro()
set(mutated "")
include(Mutations.cmake)
list(REMOVE_DUPLICATES mutated)

list(TRANSFORM mutated PREPEND "${lib}/" OUTPUT_VARIABLE originals)
list(TRANSFORM mutated PREPEND "${output}/" OUTPUT_VARIABLE copies)
add_custom_command(OUTPUT ${copies} DEPENDS ${originals} Mutate.cmake Mutations.cmake VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DLIB=${lib}" "-DOUTPUT=${output}" -P "${CMAKE_CURRENT_SOURCE_DIR}/Mutate.cmake")

# A folder is one unit of compilation, so those with a mutation are compiled again, whole.
list(TRANSFORM mutated REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(JOIN folders "|" folders)
get_target_property(neighbours ferry_internals SOURCES)
list(FILTER neighbours INCLUDE REGEX "^(${folders})/")
list(REMOVE_ITEM neighbours ${mutated})
list(TRANSFORM neighbours PREPEND "${lib}/")

add_library(ferry_mutants SHARED ${copies} ${neighbours} $<TARGET_OBJECTS:gpuferry>
  "$<FILTER:$<TARGET_OBJECTS:ferry_internals>,EXCLUDE,/(unity_)?(${folders})[/_][^/]*$>")
add_dependencies(ferry_mutants gpuferry)
target_include_directories(ferry_mutants PRIVATE "${PROJECT_SOURCE_DIR}/tests"
                           $<TARGET_PROPERTY:ferry_internals,INCLUDE_DIRECTORIES>)
target_compile_options(ferry_mutants PRIVATE -O0 -w -fno-access-control)
target_link_libraries(ferry_mutants PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(ferry_mutants PRIVATE $<TARGET_PROPERTY:gpuferry,LINK_OPTIONS> "LINKER:--no-undefined")
set_target_properties(ferry_mutants PROPERTIES OUTPUT_NAME gpuferry SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY "$<1:${output}>" CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
