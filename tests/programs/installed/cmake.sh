#!/usr/bin/env bash
# A project that finds MPI and OpenSHMEM as usual, and has options for Open MPI's launcher written into its tests.
"$CHECKOUT/scripts/install" "$BUILT" prefix
cp "$CHECKOUT"/examples/*.c .
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.13)
project(example C)
find_package(MPI REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SHMEM REQUIRED IMPORTED_TARGET shmem)
add_executable(pi pi.c)
target_link_libraries(pi MPI::MPI_C m)
add_executable(ring ring.c)
target_link_libraries(ring PkgConfig::SHMEM)
enable_testing()
foreach(name pi ring)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 --oversubscribe ${MPIEXEC_PREFLAGS} $<TARGET_FILE:${name}>)
endforeach()
END
cmake -B build -DCMAKE_PREFIX_PATH="$PWD/prefix" -DMPIEXEC_EXECUTABLE="$PWD/prefix/bin/yod" -DMPIEXEC_PREFLAGS='-os;linux'
cmake --build build
ctest --test-dir build --output-on-failure
