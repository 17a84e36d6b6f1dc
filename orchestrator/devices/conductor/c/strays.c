/* Ends the processes that left a launch's process group, as `timeout` and daemons do. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "conductor.h"

#ifdef __linux__
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Linux gives an orphan to the nearest ancestor that asks for it. So once a launch has ended, all
 * that is left of it descends from this process's children. */
enum { MOST_AT_ONCE = 512 };

static pid_t helpers[HELPER_COUNT];

void strays_spare(enum helper helper, pid_t process) { helpers[helper] = process; }
void strays_adopt(bool adopts) { prctl(PR_SET_CHILD_SUBREAPER, adopts); }
void strays_lead_launch(void) { setpgid(0, 0); }

bool read_of_process(pid_t process, const char *name, char *text, size_t size) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/task/%d/%s", process, process, name);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0)
    return false;
  ssize_t length = read(file, text, size - 1);
  close(file);
  text[length > 0 ? length : 0] = 0;
  return length >= 0;
}

static pid_t parent_of(pid_t process) {
  char text[512];
  /* The line is "PID (NAME) STATE PARENT ...", and the name may hold anything. */
  char *name_end = read_of_process(process, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
  return name_end ? (pid_t)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

/* For kernels that keep no list of a process's children, such as Android's. */
static int search_for_children(pid_t *children) {
  int count = 0;
  DIR *all = opendir("/proc");
  for (struct dirent *each; all && count < MOST_AT_ONCE && (each = readdir(all));) {
    pid_t process = (pid_t)strtol(each->d_name, NULL, 10);
    if (process && parent_of(process) == getpid())
      children[count++] = process;
  }
  if (all)
    closedir(all);
  return count;
}

static int list_children(pid_t *children) {
  if (waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) && errno == ECHILD)
    return 0;
  char text[2 * MOST_AT_ONCE];
  if (!read_of_process(getpid(), "children", text, sizeof text))
    return search_for_children(children);
  int count = 0;
  /* A space follows each number, unless it was cut off. */
  for (char *at = text, *space; (space = strchr(at, ' ')); at = space + 1)
    children[count++] = (pid_t)strtol(at, NULL, 10);
  return count;
}

static bool is_helper(pid_t process) {
  for (int i = 0; i < HELPER_COUNT; i++)
    if (helpers[i] == process)
      return true;
  return false;
}

void strays_end(pid_t launch) {
  (void)launch;
  for (int killed = 1; killed;) {
    pid_t children[MOST_AT_ONCE];
    int count = list_children(children);
    killed = 0;
    /* One that sudo started refuses the signal, and is not waited for. */
    for (int i = 0; i < count; i++)
      if (!is_helper(children[i]) && !kill(children[i], SIGKILL))
        children[killed++] = children[i];
    for (int i = 0; i < killed; i++)
      while (waitpid(children[i], NULL, 0) < 0 && errno == EINTR) {
      }
  }
}
#else
#include <libproc.h>

/* macOS gives every orphan to launchd. A launch is a session there, which holds all but the
 * processes that start a session of their own. */
enum { MOST_PROCESSES = 1 << 14, MOST_PASSES = 8 };

void strays_spare(enum helper helper, pid_t process) { (void)helper, (void)process; }
void strays_adopt(bool adopts) { (void)adopts; }
void strays_lead_launch(void) { setsid(); }

void strays_end(pid_t launch) {
  static pid_t all[MOST_PROCESSES];
  /* One may fork between the listing and its signal. */
  for (int pass = 0, killed = 1; killed && pass < MOST_PASSES; pass++) {
    int count = proc_listallpids(all, sizeof all);
    killed = 0;
    for (int i = 0; i < count; i++)
      if (all[i] > 0 && all[i] != launch && getsid(all[i]) == launch)
        killed += !kill(all[i], SIGKILL);
  }
}
#endif
