# Precompiled headers. The standard library's and Catch2's take about half of the time of a build.
#
# They are off unless asked for: clang's tools cannot read gcc's, and ccache needs
# CCACHE_SLOPPINESS=pch_defines,time_macros. The environment's setting also reaches the builds that tests start.
option(FERRY_PRECOMPILE "Precompile the standard headers (gcc only)" "$ENV{FERRY_PRECOMPILE}")
set(CMAKE_PCH_WARN_INVALID OFF) # A source with options of its own reads the headers as usual.

# Covers the targets in `folder` and below that have enough sources to gain from it.
function(ferry_precompile_in folder)
  if(NOT FERRY_PRECOMPILE OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    return()
  endif()

  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "INTERFACE|UTILITY")
      continue()
    endif()
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "[.]cpp$")
    list(LENGTH sources count)
    if(count LESS 5)
      continue()
    endif()

    set(headers algorithm array atomic chrono condition_variable functional map memory mutex optional span string
                thread unordered_map vector)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if(libraries MATCHES "ferry_catch|_fixture")
      list(APPEND headers support/catch.hpp)
    endif()
    list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
    target_precompile_headers(${target} PRIVATE ${headers})
  endforeach()

  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    ferry_precompile_in("${child}")
  endforeach()
endfunction()
