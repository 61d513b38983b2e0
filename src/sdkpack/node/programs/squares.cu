// Squares 0 to 255 on every device, and prints their sum. For CUDA and HIP.
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif
#include <cstdio>
#include <cstdlib>

static void must(GPU(Error_t) status, const char *step) {
  if (status == GPU(Success)) return;
  std::printf("error: %s: %s\n", step, GPU(GetErrorString)(status));
  std::exit(1);
}

__global__ void square(int *values) { values[threadIdx.x] = threadIdx.x * threadIdx.x; }

int main() {
  int devices = 0, values[256], *on_device;
  long total = 0;
  must(GPU(GetDeviceCount)(&devices), "counting devices");
  for (int device = 0; device < devices; device++) {
    must(GPU(SetDevice)(device), "choosing a device");
    must(GPU(Malloc)((void **)&on_device, sizeof values), "allocating");
    square<<<1, 256>>>(on_device);
    must(GPU(GetLastError)(), "starting the kernel");
    must(GPU(Memcpy)(values, on_device, sizeof values, GPU(MemcpyDeviceToHost)), "copying");
    long sum = 0;
    for (int value : values) sum += value;
    if (device && sum != total) return std::printf("error: device %d has %ld\n", device, sum), 1;
    total = sum;
  }
  std::printf("sum %ld\n", total);
}
