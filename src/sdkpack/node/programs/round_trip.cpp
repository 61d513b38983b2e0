// Copies the squares of 0 to 255 to an Ascend device and back, and prints their sum.
#include <acl/acl.h>

#include <cstdio>
#include <cstdlib>

static void must(aclError status, const char *step) {
  if (status == 0) return;
  std::printf("error: %s: status %d\n", step, status);
  std::exit(1);
}

int main() {
  int sent[256], back[256] = {};
  const size_t size = sizeof sent;
  void *on_device;
  long sum = 0;
  for (int at = 0; at < 256; at++) sent[at] = at * at;
  must(aclInit(nullptr), "starting");
  must(aclrtSetDevice(0), "choosing a device");
  must(aclrtMalloc(&on_device, size, ACL_MEM_MALLOC_HUGE_FIRST), "allocating");
  must(aclrtMemcpy(on_device, size, sent, size, ACL_MEMCPY_HOST_TO_DEVICE), "copying");
  must(aclrtMemcpy(back, size, on_device, size, ACL_MEMCPY_DEVICE_TO_HOST), "copying back");
  must(aclrtFree(on_device), "freeing");
  must(aclrtResetDevice(0), "releasing the device");
  must(aclFinalize(), "ending");
  for (int value : back) sum += value;
  std::printf("sum %ld\n", sum);
}
