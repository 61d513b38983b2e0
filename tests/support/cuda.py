"""Using a real toolkit as its users do. The scripts run with the toolkit activated."""

from support.programs import need
from support.standins import write_folder

PROJECT = {
    "kernel.cu": b"""
#include <cstdio>
#include <cuda_fp16.h>
__global__ void twice(float *x) { x[threadIdx.x] = 2 * sinf(x[threadIdx.x]); }
int main(int argc, char **) {
  if (argc > 1) twice<<<1, 1>>>(nullptr);
  std::printf("compiled by %d.%d\\n", __CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__);
}
""",
    "host.c": b"""
#include <cuda_runtime_api.h>
#include <stdio.h>
int main(void) { return printf("%s\\n", cudaGetErrorName(cudaSuccess)) < 0; }
""",
    "CMakeLists.txt": b"""
cmake_minimum_required(VERSION 3.18)
set(CMAKE_CUDA_ARCHITECTURES 80)
project(kernel C CUDA)
find_package(CUDAToolkit REQUIRED)
add_executable(kernel kernel.cu)
add_executable(host host.c)
target_link_libraries(host CUDA::cudart)
""",
}

COMPILE = """
set -e; cd "$1"; export CUDAHOSTCXX=$2
nvcc -ccbin "$2" kernel.cu -o direct && ./direct
cmake -S . -B build >&2 && cmake --build build >&2 && build/kernel && build/host
gcc host.c $(pkg-config --cflags --libs cudart) -o host && ./host
found=$(grep -E '^(CMAKE_CUDA_COMPILER|CUDA_cudart_LIBRARY):' build/CMakeCache.txt | cut -d= -f2)
for used in $found $(ldd host | awk '/libcudart/ {print $3}'); do
  case $used in
  "$CUDA_HOME"/* | "${CONDA_PREFIX-none}"/bin/nvcc) echo ours ;;
  *) echo "$used" ;;
  esac
done
"""

CUBLAS = """
#include <cstdio>
#include <cublas_v2.h>
#include <cudnn.h>
#include <thrust/device_vector.h>
int main(int argc, char **) {
  int major = 0;
  cublasGetProperty(MAJOR_VERSION, &major);
  std::printf("cuBLAS %d, cuDNN %zu\\n", major, cudnnGetVersion());
  if (argc > 1) {  // needs a device
    thrust::device_vector<float> values(8, 1);
    cublasHandle_t handle;
    float sum;
    cublasCreate(&handle);
    return cublasSasum(handle, 8, values.data().get(), 1, &sum);
  }
}
"""

LOAD = """
import ctypes, os, sys
cublas, cudnn, nvrtc = (ctypes.CDLL(name) for name in sys.argv[1:])
major, minor = ctypes.c_int(), ctypes.c_int()
cublas.cublasGetProperty(0, ctypes.byref(major))
print(major.value, cudnn.cudnnGetVersion(), end=" ")
program = ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {}", b"k.cu", 0, None, None)
print(nvrtc.nvrtcCompileProgram(program, 0, None))
maps = open("/proc/self/maps")
mapped = {line.split()[-1] for line in maps if "/libcu" in line or "/libnv" in line}
assert mapped and all(path.startswith(os.environ["CUDA_HOME"]) for path in mapped), mapped
"""


def assert_compiles(activated, folder, version, compiler="g++"):
    """`activated(script, *arguments)` runs a script with the toolkit activated."""
    need("cmake"), need("pkg-config")
    output = activated(COMPILE, write_folder(folder, PROJECT), need(compiler)).splitlines()
    assert output == [f"compiled by {version}"] * 2 + ["cudaSuccess"] * 2 + ["ours"] * 3
