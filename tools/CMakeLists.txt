# What the command shares with bench/.
add_library(ferry_tool_common STATIC common/arguments.cpp common/json.cpp common/library.cpp common/pattern.cpp
                                     common/table.cpp common/text.cpp)
target_include_directories(ferry_tool_common PUBLIC .)
target_link_libraries(ferry_tool_common PUBLIC gpuferry::gpuferry)

add_executable(ferry_cli main.cpp check.cpp info.cpp)
set_target_properties(ferry_cli PROPERTIES OUTPUT_NAME gpuferry)
target_link_libraries(ferry_cli PRIVATE ferry_bench_command ferry_tool_common)
