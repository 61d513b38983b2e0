// Copy rates to, from and within every device. For CUDA and HIP. Usage: program [MiB]
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define ALLOCATE_PINNED(pointer, size) hipHostMalloc(pointer, size, 0)
#define FREE_PINNED hipHostFree
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#define ALLOCATE_PINNED cudaMallocHost
#define FREE_PINNED cudaFreeHost
#endif
#include <cstdio>
#include <cstdlib>
#include <chrono>
#include <cstring>

static void must(GPU(Error_t) status, const char *step) {
  if (status == GPU(Success)) return;
  std::printf("error: %s: %s\n", step, GPU(GetErrorString)(status));
  std::exit(1);
}

static void measure(int device, const char *route, void *to, void *from, size_t size,
                    GPU(MemcpyKind) kind) {
  const int copies = 20;
  must(GPU(Memcpy)(to, from, size, kind), route);  // the first one also wakes the link
  must(GPU(DeviceSynchronize)(), route);
  auto start = std::chrono::steady_clock::now();
  for (int copy = 0; copy < copies; copy++) must(GPU(MemcpyAsync)(to, from, size, kind, 0), route);
  must(GPU(DeviceSynchronize)(), route);
  std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::printf("device %d %s: %.3f GB/s\n", device, route, copies * size / taken.count() / 1e9);
}

int main(int count, char **words) {
  size_t size = size_t(count > 1 ? std::atol(words[1]) : 256) << 20;
  int devices = 0;
  must(GPU(GetDeviceCount)(&devices), "counting devices");
  for (int device = 0; device < devices; device++) {
    void *sent, *back, *first, *second;
    must(GPU(SetDevice)(device), "choosing a device");
    must(ALLOCATE_PINNED(&sent, size), "allocating");
    must(ALLOCATE_PINNED(&back, size), "allocating");
    must(GPU(Malloc)(&first, size), "allocating");
    must(GPU(Malloc)(&second, size), "allocating");
    for (size_t at = 0; at < size; at++) static_cast<unsigned char *>(sent)[at] = at % 251;
    measure(device, "host to device", first, sent, size, GPU(MemcpyHostToDevice));
    measure(device, "device to device", second, first, size, GPU(MemcpyDeviceToDevice));
    measure(device, "device to host", back, second, size, GPU(MemcpyDeviceToHost));
    if (std::memcmp(sent, back, size)) return std::printf("error: the data came back changed\n"), 1;
    must(GPU(Free)(first), "freeing");
    must(GPU(Free)(second), "freeing");
    must(FREE_PINNED(sent), "freeing");
    must(FREE_PINNED(back), "freeing");
  }
}
