# cmake -DLIB=folder -DOUTPUT=folder -P Mutate.cmake
# Writes to OUTPUT a copy of each source in LIB that Mutations.cmake changes.
cmake_minimum_required(VERSION 3.18)

function(mutation name file old new)
  if(file IN_LIST written)
    file(READ "${OUTPUT}/${file}" text)
  else()
    file(READ "${LIB}/${file}" text)
    string(PREPEND text "#include \"model/mutant.hpp\"\n")
    set(written ${written} ${file} PARENT_SCOPE)
  endif()

  string(FIND "${text}" "${old}" first)
  string(FIND "${text}" "${old}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    message(FATAL_ERROR "lib/${file} must contain this exactly once:\n  ${old}\n"
                        "If the code has changed, make tests/model/Mutations.cmake take out the same wait.")
  endif()
  string(REPLACE ACTIVE "is_mutant(\"${name}\")" new "${new}")
  string(REPLACE "${old}" "${new}" text "${text}")
  file(WRITE "${OUTPUT}/${file}" "${text}")
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/Mutations.cmake")
