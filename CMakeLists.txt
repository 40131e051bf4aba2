cmake_minimum_required(VERSION 3.26...4.1)
project(mlfast LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(KERNELS ${PROJECT_SOURCE_DIR}/src/mlfast/_kernels)
set(UTILITY mlfast._kernels.runtime.cython_utility)

# runtime/cpu_features.h must test for every feature that a level's flags allow.
set(FLAGS_baseline "")
set(FLAGS_avx2 -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
set(FLAGS_avx512 ${FLAGS_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(MLFAST_LEVELS baseline avx2 avx512 CACHE STRING "CPU levels to compile")
else()
  set(MLFAST_LEVELS baseline CACHE STRING "CPU levels to compile")
endif()

# Without contraction, a multiply-add is fused only where a kernel asks for it, so the
# reference distance has the same bits at every level.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-strict-aliasing -Wno-psabi)
# These keep a tile of 24 sums in registers. Clang would not unroll its loops, and GCC
# for arm64 would load so far ahead that it runs out of registers.
if(CMAKE_C_COMPILER_ID MATCHES "Clang")
  add_compile_options("SHELL:-mllvm -unroll-threshold=1000")
elseif(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-fno-schedule-insns)
endif()
include_directories(${KERNELS}/runtime)
add_compile_options("SHELL:-include stable_abi.h")

set(CYTHON ${Python_EXECUTABLE} -m cython -3)
foreach(directive boundscheck=False wraparound=False initializedcheck=False
                  cdivision=True auto_pickle=False binding=False)
  list(APPEND CYTHON -X ${directive})
endforeach()

# Translates one kernel to C, once for all levels.
function(cythonize kernel)
  string(REPLACE "/" "." module ${kernel})
  get_filename_component(package ${kernel} DIRECTORY)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/c/${package})
  set(output ${PROJECT_BINARY_DIR}/c/${kernel}.c)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CYTHON} -I ${PROJECT_SOURCE_DIR}/src --shared ${UTILITY} --depfile
            --module-name mlfast._kernels.${module} ${KERNELS}/${kernel}.pyx -o ${output}
    DEPENDS ${KERNELS}/${kernel}.pyx
    DEPFILE ${output}.dep
    VERBATIM)
  add_custom_target(cythonize.${module} DEPENDS ${output})
endfunction()

# Compiles a translated kernel into the module mlfast/_kernels/<path>.
function(add_kernel kernel path)
  string(REPLACE "/" "." module ${kernel})
  string(REPLACE "/" "." target ${path})
  get_filename_component(name ${path} NAME)
  get_filename_component(folder ${path} DIRECTORY)
  python_add_library(${target} MODULE WITH_SOABI USE_SABI 3.11
                     ${PROJECT_BINARY_DIR}/c/${kernel}.c)
  add_dependencies(${target} cythonize.${module})
  target_compile_options(${target} PRIVATE ${ARGN})
  if(kernel MATCHES "^boosting/")
    # These kernels specialise loops by passing constants to inline functions.
    target_compile_options(${target} PRIVATE
                           "-DCYTHON_INLINE=inline __attribute__((always_inline))")
  endif()
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${folder})
  install(TARGETS ${target} DESTINATION mlfast/_kernels/${folder})
endfunction()

file(GLOB_RECURSE sources RELATIVE ${KERNELS} CONFIGURE_DEPENDS ${KERNELS}/*.pyx)
foreach(source ${sources})
  string(REGEX REPLACE "\\.pyx$" "" kernel ${source})
  cythonize(${kernel})
  if(kernel MATCHES "^runtime/")
    add_kernel(${kernel} ${kernel})
  else()
    foreach(level ${MLFAST_LEVELS})
      add_kernel(${kernel} ${level}/${kernel} ${FLAGS_${level}})
    endforeach()
  endif()
endforeach()

target_sources(runtime.mlfast_pool PRIVATE ${KERNELS}/runtime/pool.c)
target_link_libraries(runtime.mlfast_pool PRIVATE Threads::Threads)

# Cython's memoryview support, compiled once and not into every module.
set(utility_source ${PROJECT_BINARY_DIR}/c/runtime/cython_utility.c)
add_custom_command(OUTPUT ${utility_source}
                   COMMAND ${CYTHON} --generate-shared ${utility_source} VERBATIM)
add_custom_target(cythonize.runtime.cython_utility DEPENDS ${utility_source})
add_kernel(runtime/cython_utility runtime/cython_utility)
