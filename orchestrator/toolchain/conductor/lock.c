/* The device lock: flock(2) on one file, so it holds across controllers and users, and dies with
 * its holder. The file's text, "MARK PID RUN\nWHO", only serves to tell those who wait. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conductor.h"

#define MARK "orch-device-lock-1 "
#define RETRY_NS (20 * MS)

static int lock = -1;
static char text[1024];

/* In a sticky folder Linux refuses O_CREAT on another user's file, so that is tried last. */
static int open_lock(void) {
  const int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  for (int tries = 0; tries < 2; tries++) {
    int file = open(settings.lock, O_RDWR | flags);
    if (file < 0 && errno != ENOENT)
      file = open(settings.lock, O_RDONLY | flags);
    else if (file < 0 && (file = open(settings.lock, O_RDWR | O_CREAT | O_EXCL | flags, 0666)) >= 0)
      fchmod(file, 0666);
    if (file >= 0)
      return file;
  }
  give_up("cannot open the lock", settings.lock);
}

/* Whether the file is empty or orch's. One that holds anything else is never written to. */
static bool read_text(void) {
  ssize_t size = pread(lock, text, sizeof text - 1, 0);
  text[size > 0 ? size : 0] = 0;
  return size == 0 || !strncmp(text, MARK, strlen(MARK));
}

static void clear_text(void) {
  if (read_text())
    (void)!ftruncate(lock, 0);
}

static const char *holder(bool *same_run) {
  *same_run = false;
  if (!flock(lock, LOCK_SH | LOCK_NB)) {
    flock(lock, LOCK_UN);
    return "a build on that machine";
  }
  char *line_end = read_text() ? strchr(text, '\n') : NULL, *run = NULL;
  pid_t named = line_end ? (pid_t)strtol(text + strlen(MARK), &run, 10) : 0;
  /* A conductor that was killed leaves its name behind. */
  if (named <= 0 || (kill(named, 0) && errno == ESRCH))
    return "a process that left no name";
  *line_end = 0;
  *same_run = *run == ' ' && !strcmp(run + 1, settings.run);
  return line_end + 1;
}

/* A cleaner of /tmp may have replaced the file during the wait. */
static bool is_still_the_file(void) {
  struct stat held, named;
  return !fstat(lock, &held) && !stat(settings.lock, &named) && held.st_ino == named.st_ino;
}

static void tell(const char *event, const char *who) {
  event_begin(event);
  event_text("detail", who);
  event_end();
  link_flush();
}

bool lock_take(void) {
  uint64_t waited_ns = 0;
  bool told = false, same_run;
  for (lock = open_lock();;) {
    if (!flock(lock, LOCK_EX | LOCK_NB)) {
      if (is_still_the_file())
        break;
      close(lock);
      lock = open_lock();
      continue;
    }
    if (errno != EWOULDBLOCK)
      give_up("cannot lock", settings.lock);
    const char *who = holder(&same_run);
    if (waited_ns >= settings.wait_ns) {
      tell("busy", who);
      return false;
    }
    if (!told)
      tell("waiting", who);
    told = true;
    /* Two devices of one run can be one machine. They take turns, however long that is. */
    uint64_t start = os_now_ns();
    link_sleep(RETRY_NS);
    waited_ns += same_run ? 0 : os_now_ns() - start;
  }
  if (read_text() && !ftruncate(lock, 0))
    dprintf(lock, MARK "%d %s\n%s, process %d on the device", getpid(), settings.run,
            settings.holder, getpid());
  atexit(clear_text);
  return true;
}

void lock_share_with_child(void) { fcntl(lock, F_SETFD, 0); }
