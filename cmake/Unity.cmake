# Unity builds. Parsing headers takes most of the time of a source, so those of one folder are compiled as one
# unit. Names in their anonymous namespaces must therefore differ.
option(FERRY_UNITY "Compile the sources of each folder as one unit" ON)

# Covers the C++ sources of the targets in `folder` and below. One with options of its own stays apart.
function(ferry_unity_build folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "INTERFACE|UTILITY")
      continue()
    endif()
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${FERRY_UNITY} UNITY_BUILD_MODE GROUP)

    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "[.]cpp$")
    foreach(source IN LISTS sources)
      get_filename_component(source "${source}" ABSOLUTE BASE_DIR "${folder}")
      get_filename_component(parent "${source}" DIRECTORY)
      get_filename_component(group "${parent}" NAME)
      set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
    endforeach()
  endforeach()

  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    ferry_unity_build("${child}")
  endforeach()
endfunction()
