# find_package(gpuferry) gives the target gpuferry::gpuferry, which depends on no other package.
include("${CMAKE_CURRENT_LIST_DIR}/gpuferryTargets.cmake")
