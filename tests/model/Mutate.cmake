# cmake -DSOURCE=file -DFOLDER=folder -P Mutate.cmake
# Writes FOLDER/mutated.cpp: SOURCE, with the text of FOLDER/old.txt replaced by that of FOLDER/new.txt.
file(READ "${SOURCE}" text)
file(READ "${FOLDER}/old.txt" old)
file(READ "${FOLDER}/new.txt" new)

string(FIND "${text}" "${old}" first)
string(FIND "${text}" "${old}" last REVERSE)
if(first EQUAL -1 OR NOT first EQUAL last)
  message(FATAL_ERROR "${SOURCE} must contain this exactly once:\n  ${old}\n"
                      "If the code has changed, make tests/model/Mutants.cmake take out the same wait.")
endif()
string(REPLACE "${old}" "${new}" text "${text}")
file(WRITE "${FOLDER}/mutated.cpp" "${text}")
