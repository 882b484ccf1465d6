# The compiler itself is Python and needs no build. This file has the targets around it:
#
#   bindings      regenerates the Python bindings and docs/internals/dialects/ from td/
#   npu_runtime   lib/runtime as a static library for your own firmware; needs -DNPU_DIR=<folder>
#   check         runs the tests
cmake_minimum_required(VERSION 3.21)

if(NOT DEFINED CMAKE_TOOLCHAIN_FILE AND NOT DEFINED CMAKE_C_COMPILER)
  set(CMAKE_TOOLCHAIN_FILE "${CMAKE_CURRENT_SOURCE_DIR}/cmake/zig-rv32imc.cmake")
endif()
project(npu_compile LANGUAGES NONE)

set(MLIR_PREFIX "/usr/lib/llvm-22" CACHE PATH "An MLIR 22 with mlir-tblgen and its .td files")
set(NPU_DIR "" CACHE PATH "The output folder whose NPU npu_runtime is built for")
set(scripts "${PROJECT_SOURCE_DIR}/scripts")

if(PROJECT_IS_TOP_LEVEL)
  add_custom_target(bindings
    COMMAND "${CMAKE_COMMAND}" -E env "MLIR_PREFIX=${MLIR_PREFIX}" "${scripts}/generate-bindings"
    VERBATIM)
  add_custom_target(check COMMAND "${scripts}/test" USES_TERMINAL VERBATIM)
endif()

if(NPU_DIR)
  enable_language(C)
  set(header "${PROJECT_BINARY_DIR}/include/npu_registers.h")
  file(GLOB description "${NPU_DIR}/hw/npu.json" "${NPU_DIR}/npu.json")
  add_custom_command(
    OUTPUT "${header}"
    COMMAND "${scripts}/in-env" python "${PROJECT_SOURCE_DIR}/cmake/write_header.py"
            "${NPU_DIR}" "${header}"
    DEPENDS ${description} python/npu_compile/target/register_files.py
    VERBATIM)

  file(GLOB sources CONFIGURE_DEPENDS lib/runtime/npu/*.c)
  add_library(npu_runtime STATIC ${sources} "${header}")
  target_compile_features(npu_runtime PUBLIC c_std_11)
  target_compile_options(npu_runtime PRIVATE -ffreestanding -ffunction-sections)
  target_include_directories(npu_runtime PUBLIC lib/runtime/npu "${PROJECT_BINARY_DIR}/include")
else()
  message(STATUS "Set NPU_DIR to an output folder of npu-compile to build npu_runtime")
endif()
