/* LD_PRELOAD this to have the calls named in REFUSE fail with EPERM, on paths that hold "/stick". */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int refuses(const char *call, const char *path) {
  const char *named = getenv("REFUSE");
  if (!named || !strstr(named, call) || !strstr(path, "/stick")) return 0;
  errno = EPERM;
  return 1;
}

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

int chmod(const char *path, mode_t mode) {
  return refuses("chmod", path) ? -1 : REAL(chmod)(path, mode);
}

int symlink(const char *target, const char *path) {
  return refuses("symlink", path) ? -1 : REAL(symlink)(target, path);
}
