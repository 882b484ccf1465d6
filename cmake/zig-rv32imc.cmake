# The default toolchain for the control core: the Clang in the clone's Python environment.
get_filename_component(_in_env "${CMAKE_CURRENT_LIST_DIR}/../scripts/in-env" ABSOLUTE)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR riscv32)
set(CMAKE_C_COMPILER "${_in_env}" python -m ziglang cc -target riscv32-freestanding)
set(CMAKE_C_FLAGS_INIT "-mcpu=generic_rv32+m+c -O2")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
