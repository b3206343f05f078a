# The FERRY_WITH_ options. ON insists on a part, OFF leaves it out, and AUTO builds it where it can be built.

# Declares FERRY_WITH_NAME, and sets `result` to AUTO, ON or OFF. The environment's value takes the place of
# AUTO, since cargo has no other way to pass one.
function(ferry_choice name what result)
  set(option FERRY_WITH_${name})
  if(NOT DEFINED ${option} OR DEFINED CACHE{${option}}) # Otherwise a parent project has set it.
    set(${option} AUTO CACHE STRING "Build ${what}: AUTO, ON or OFF")
    set_property(CACHE ${option} PROPERTY STRINGS AUTO ON OFF)
    if(${option} STREQUAL "AUTO" AND NOT "$ENV{${option}}" STREQUAL "")
      set_property(CACHE ${option} PROPERTY VALUE "$ENV{${option}}")
    endif()
  endif()

  string(TOUPPER "${${option}}" value)
  if(value MATCHES "^(ON|1|TRUE|YES|Y)$")
    set(value ON)
  elseif(value MATCHES "^(OFF|0|FALSE|NO|N)$")
    set(value OFF)
  elseif(NOT value STREQUAL AUTO)
    message(FATAL_ERROR "gpuferry: ${option} is '${${option}}'; it must be AUTO, ON or OFF")
  endif()
  set(${result} ${value} PARENT_SCOPE)
endfunction()

# Stops the build, because a part that is wanted cannot be built. `command` installs what it needs.
function(ferry_stop_without name why command)
  if(SKBUILD)
    set(leave_out "add -C cmake.define.FERRY_WITH_${name}=OFF to pip's command")
  elseif(FERRY_FOR_CARGO)
    set(leave_out "set FERRY_WITH_${name}=OFF in cargo's environment")
  else()
    set(leave_out "pass -DFERRY_WITH_${name}=OFF to CMake")
  endif()
  # CMake does not wrap a line that starts with a space.
  message(FATAL_ERROR " gpuferry: ${why}. Run this, and build again:\n     ${command}\n"
                      " To do without, ${leave_out}.")
endfunction()
