/* LD_PRELOAD this to meet a fault at the FAULT_AT-th system call on a file below FAULT_ROOT.
   FAULT_KIND is "kill", "error" (EIO, once) or "full" (ENOSPC, from then on). Each call adds a byte
   to the file FAULT_COUNT, so that threads and child processes share one count. A fault adds "!". */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fails(const char *path, int takes_room) {
  const char *root = getenv("FAULT_ROOT"), *kind = getenv("FAULT_KIND");
  /* The hundreds of modules of a bundle's Python are all alike. */
  if (!root || strncmp(path, root, strlen(root)) || strstr(path, "/lib/python3")) return 0;
  if (kind[0] == 'f' && !takes_room) return 0;
  int count = syscall(SYS_openat, AT_FDCWD, getenv("FAULT_COUNT"), O_WRONLY | O_APPEND);
  syscall(SYS_write, count, ".", 1);
  long step = lseek(count, 0, SEEK_CUR), at = atol(getenv("FAULT_AT"));
  int strikes = at && (step == at || (step > at && kind[0] == 'f'));
  if (strikes) syscall(SYS_write, count, "!", 1);
  close(count);
  if (!strikes) return 0;
  if (kind[0] == 'k') kill(getpid(), SIGKILL);
  errno = kind[0] == 'f' ? ENOSPC : EIO;
  return 1;
}

static int fails_on(int fd, int takes_room) {
  char link[32], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", fd);
  return readlink(link, path, sizeof path - 1) > 0 && fails(path, takes_room);
}

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define WRAP(type, name, parameters, arguments, test) \
  type name parameters { return test ? -1 : REAL(name) arguments; }
typedef const char *text;

WRAP(ssize_t, read, (int fd, void *to, size_t n), (fd, to, n), fails_on(fd, 0))
WRAP(ssize_t, write, (int fd, const void *from, size_t n), (fd, from, n), fails_on(fd, 1))
WRAP(int, fsync, (int fd), (fd), fails_on(fd, 1))
WRAP(int, mkdir, (text path, mode_t mode), (path, mode), fails(path, 1))
WRAP(int, rename, (text from, text to), (from, to), fails(to, 1))
WRAP(int, link, (text from, text to), (from, to), fails(to, 1))
WRAP(int, symlink, (text from, text to), (from, to), fails(to, 1))
WRAP(int, unlink, (text path), (path), fails(path, 0))
WRAP(int, rmdir, (text path), (path), fails(path, 0))

int open64(text path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  return fails(path, flags & O_CREAT) ? -1 : REAL(open64)(path, flags, mode);
}
