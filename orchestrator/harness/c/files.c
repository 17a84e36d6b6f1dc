/* Data files and raw memory. All is mapped, which leaves the heap to the kernel. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"

enum { PATH_SIZE = 4096, STATUS_HARNESS_FAILED = 70 };

static const char *folder = "";
static int folder_length;

_Noreturn void files_fail(const char *what, const char *subject) {
  printf("harness: %s %s: %s\n", what, subject, strerror(errno));
  exit(STATUS_HARNESS_FAILED);
}

static void *map(size_t size, int sharing) {
  void *pages = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, sharing | MAP_ANON, -1, 0);
  if (pages == MAP_FAILED)
    files_fail("cannot allocate", "buffers");
  return pages;
}

void *map_pages(size_t size) { return map(size, MAP_PRIVATE); }

void *map_shared(size_t size) { return map(size, MAP_SHARED); }

void look_for_data_beside(const char *executable) {
  const char *slash = strrchr(executable, '/');
  folder = executable;
  folder_length = slash ? (int)(slash + 1 - executable) : 0;
}

static int open_data(const char *name, int flags) {
  char path[PATH_SIZE];
  snprintf(path, sizeof path, "%.*s%s", folder_length, folder, name);
  int file = open(path, flags, 0644);
  if (file < 0)
    files_fail("cannot open", path);
  return file;
}

struct bytes read_data(const char *name) {
  int file = open_data(name, O_RDONLY);
  off_t size = lseek(file, 0, SEEK_END);
  void *start = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, file, 0);
  if (start == MAP_FAILED)
    files_fail("cannot read", name);
  close(file);
  return (struct bytes){start, (size_t)size};
}

void write_data(const char *name, const char *start, size_t size) {
  int file = open_data(name, O_WRONLY | O_CREAT | O_TRUNC);
  for (size_t done = 0; done < size;) {
    ssize_t written = write(file, start + done, size - done);
    if (written < 0)
      files_fail("cannot write", name);
    done += (size_t)written;
  }
  close(file);
}
