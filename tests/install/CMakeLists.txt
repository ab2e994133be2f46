# A user's project, which scripts/test-install builds against an installed copy.
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(trainfit ${VERSION} EXACT REQUIRED)
find_package(trainfit REQUIRED) # as a second part of a project would

add_executable(shared user.c)
target_link_libraries(shared PRIVATE trainfit::trainfit)
add_executable(static user.c)
target_link_libraries(static PRIVATE trainfit::static)
