/* The device lock: flock(2) on one file, so it holds across controllers and users, and dies with
 * its holder. The file's text, "MARK PID CONTROLLER\nWHO", and its date only inform those who wait.
 * Compilers share the machine's lock. Where the device's is another file, both are taken.
 * Between batches the lock is held as a compiler holds it, which keeps out measurements only. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "conductor.h"

#define MARK "orch-device-lock-1 "
#define RETRY_NS (20 * MS)
/* A holder is nameless for an instant as it comes and goes. */
#define UNTOLD_NS (200 * MS)

static struct lock {
  const char *path;
  int file;
  bool held, signed_by_us;
} device = {.file = -1}, machine = {.file = -1};
static bool taken, resting;
static char text[1024];

/* In a sticky folder Linux refuses O_CREAT on another user's file, so that is tried last. */
static int open_lock(const char *path) {
  const int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  int file = -1;
  for (int tries = 0; tries < 2 && file < 0; tries++) {
    file = open(path, O_RDWR | flags);
    if (file < 0 && errno != ENOENT)
      file = open(path, O_RDONLY | flags);
    else if (file < 0 && (file = open(path, O_RDWR | O_CREAT | O_EXCL | flags, 0666)) >= 0)
      fchmod(file, 0666);
  }
  return file;
}

/* Whether the file is empty or orch's. One that holds anything else is never written to. */
static bool read_text(const struct lock *lock) {
  ssize_t size = pread(lock->file, text, sizeof text - 1, 0);
  text[size > 0 ? size : 0] = 0;
  return size == 0 || !strncmp(text, MARK, strlen(MARK));
}

static void clear_texts(void) {
  if (device.signed_by_us && read_text(&device))
    (void)!ftruncate(device.file, 0);
  if (machine.signed_by_us && read_text(&machine))
    (void)!ftruncate(machine.file, 0);
}

static bool is_file_at(int file, const char *path) {
  struct stat held, named;
  return !fstat(file, &held) && !stat(path, &named) && held.st_ino == named.st_ino &&
         held.st_dev == named.st_dev;
}

/* If it fails, errno says why. */
static bool try_to_take(struct lock *lock) {
  for (;; close(lock->file), lock->file = -1) {
    if (lock->file < 0 && (lock->file = open_lock(lock->path)) < 0)
      return false;
    if (flock(lock->file, LOCK_EX | LOCK_NB)) {
      /* A conversion that fails has dropped the shared lock. */
      int cause = errno;
      if (resting && lock == &device)
        flock(lock->file, LOCK_SH | LOCK_NB);
      errno = cause;
      return false;
    }
    /* A cleaner of /tmp may have replaced the file during the wait. */
    if (is_file_at(lock->file, lock->path))
      break;
  }
  lseek(lock->file, 0, SEEK_SET);
  if ((lock->signed_by_us = read_text(lock) && !ftruncate(lock->file, 0)))
    dprintf(lock->file, MARK "%d %s\n%s, process %d on the device", getpid(), settings.controller,
            settings.holder, getpid());
  return lock->held = true;
}

/* Of a lock that could not be taken. The test must not cost a resting holder its share. */
static bool is_only_shared(const struct lock *lock) {
  if (flock(lock->file, LOCK_SH | LOCK_NB))
    return false;
  return (resting && lock == &device) || !flock(lock->file, LOCK_UN);
}

static bool was_just_renewed(const struct lock *lock) {
  struct stat status;
  return !fstat(lock->file, &status) &&
         (uint64_t)llabs(time(NULL) - status.st_mtime) * 1000 * MS <= settings.lifeline_ns;
}

/* `is_sibling`: whether it is at work for the same controller process. */
static const char *holder(const struct lock *lock, bool *is_sibling) {
  *is_sibling = false;
  char *line_end = read_text(lock) ? strchr(text, '\n') : NULL, *rest = NULL;
  pid_t named = line_end ? (pid_t)strtol(text + strlen(MARK), &rest, 10) : 0;
  /* A conductor that was killed leaves its name behind. */
  if (named <= 0 || named == getpid() || (kill(named, 0) && errno == ESRCH))
    return is_only_shared(lock) ? "a build on that machine" : "a process that left no name";
  *line_end = 0;
  *is_sibling = *rest == ' ' && !strcmp(rest + 1, settings.controller) && was_just_renewed(lock);
  return line_end + 1;
}

/* The lock to wait for, or NULL. A measurement that holds the machine's lock is not waited for:
 * the device's own lock says that they may run side by side, and it keeps builds out for both. */
static const struct lock *obstacle(void) {
  if (!device.held && !try_to_take(&device)) {
    if (errno != EWOULDBLOCK)
      give_up(device.file < 0 ? "cannot open the lock" : "cannot lock", device.path);
    return &device;
  }
  if (!*settings.build_lock || is_file_at(device.file, settings.build_lock))
    return NULL;
  machine.path = settings.build_lock;
  bool refused = !try_to_take(&machine) && errno == EWOULDBLOCK;
  return refused && is_only_shared(&machine) ? &machine : NULL;
}

/* Exits if the wait is too long. */
void lock_take(void) {
  if (taken)
    return;
  uint64_t waited_ns = 0;
  bool told = false, told_of_turns = false, is_sibling;
  device.path = settings.lock;
  if (!resting)
    atexit(clear_texts);
  for (const struct lock *lock; (lock = obstacle());) {
    const char *who = holder(lock, &is_sibling);
    if (waited_ns >= settings.wait_ns) {
      link_tell("busy", who);
      exit(1);
    }
    if (is_sibling && !told_of_turns) {
      link_tell("queued", "");
      told_of_turns = true, told = false;
    } else if (!is_sibling && !told && waited_ns >= UNTOLD_NS) {
      link_tell("waiting", who);
      told = true, told_of_turns = false;
    }
    /* Two devices of one controller can be one machine. They take turns, however long that is. */
    uint64_t start = os_now_ns();
    link_sleep(RETRY_NS);
    waited_ns += is_sibling ? 0 : os_now_ns() - start;
  }
  taken = true;
  resting = false;
}

/* The controller may be this machine, and build for the next batch. */
void lock_rest(void) {
  if (machine.signed_by_us && read_text(&machine))
    (void)!ftruncate(machine.file, 0);
  if (machine.held)
    flock(machine.file, LOCK_UN);
  flock(device.file, LOCK_SH | LOCK_NB);
  taken = device.held = machine.held = machine.signed_by_us = false;
  resting = true;
}

/* Shows that the holder is at work, and takes over the machine's lock if that has come free.
 * An idle holder does not call it, so that a sibling does not wait for that one for ever. */
void lock_renew(void) {
  if (device.signed_by_us)
    futimens(device.file, NULL);
  if (machine.signed_by_us)
    futimens(machine.file, NULL);
  else if (taken && machine.path && !machine.held)
    try_to_take(&machine);
}

void lock_share_with_child(void) { fcntl(device.file, F_SETFD, 0); }
