cmake_minimum_required(VERSION 3.18)
project(toco_py LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(MSVC)
  # The kernels pass compile-time constants to lambdas, which MSVC's older front end mishandles.
  add_compile_options(/permissive- /Zc:lambda)
endif()

find_package(Threads REQUIRED)
file(GLOB kernel_sources CONFIGURE_DEPENDS cpp/*.cpp)
add_library(kernels STATIC ${kernel_sources})
target_include_directories(kernels PUBLIC cpp)
target_link_libraries(kernels PUBLIC Threads::Threads)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
# Link-time optimisation would lengthen the build for nothing: the bindings make one call into each kernel.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
pybind11_add_module(_native src/bindings.cpp)
target_link_libraries(_native PRIVATE kernels)
install(TARGETS _native LIBRARY DESTINATION toco_py/kernels)
