/* Times one launch of a whole program, from just before it is started until it has ended, and
 * prints a record as the harness does. It leads the program's process group. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "conductor.h"

extern char **environ;

/* OUTPUT_LIMIT_BYTES in kinds/program/models.py has the same figure. */
enum { OUTPUT_LIMIT_BYTES = 16 << 20, TICK_US = 20000 };

static int streams[2];
static volatile pid_t program;
static uint64_t give_up_ns;

static bool has_flooded(void) {
  struct stat status;
  bool flooded = !stat("../report", &status) && status.st_size > OUTPUT_LIMIT_BYTES;
  for (int i = 0; i < 2; i++)
    flooded |= !fstat(streams[i], &status) && status.st_size > OUTPUT_LIMIT_BYTES;
  return flooded;
}

/* The conductor ends the group at its deadline. This does so if the conductor cannot. */
static void on_tick(int number) {
  (void)number;
  int saved = errno;
  if (getppid() != settings.pid || os_now_ns() > give_up_ns)
    kill(0, SIGKILL);
  if (program && has_flooded())
    kill(program, SIGKILL);
  errno = saved;
}

static void watch(uint64_t timeout_ns) {
  const int conductors[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGPIPE};
  for (size_t i = 0; i < sizeof conductors / sizeof *conductors; i++)
    signal(conductors[i], SIG_DFL);
  give_up_ns = os_now_ns() + timeout_ns + 5000 * MS;
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, TICK_US}, {0, TICK_US}}, NULL);
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, 0);
#endif
}

/* A new file, since some file systems write out one that was cut to nothing. */
static int open_stream(const char *path) {
  unlink(path);
  return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
}

static long long ns_of(struct timeval time) { return 1000 * (1000000LL * time.tv_sec + time.tv_usec); }

_Noreturn void stopwatch_run(struct task task, uint64_t timeout_ns) {
  watch(timeout_ns);
  struct script script = stage_enter(task.script, task.words);
  streams[0] = open_stream("../stdout"), streams[1] = open_stream("../stderr");
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, script.input, O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, streams[0], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, streams[1], STDERR_FILENO);

  pid_t child;
  int status = 0;
  struct rusage usage = {0};
  /* A start that fails. It takes this new process's page faults, and lets the conductor go idle. */
  if (!posix_spawnp(&child, "/", &files, NULL, script.argv, environ))
    wait4(child, &status, 0, &usage);
  uint64_t start = os_now_ns();
  int error = posix_spawnp(&child, script.argv[0], &files, NULL, script.argv, environ);
  if (error) {
    dprintf(STDERR_FILENO, "cannot start %s: %s\n", script.argv[0], strerror(error));
    _exit(STATUS_NOT_STARTED);
  }
  wait4(program = child, &status, 0, &usage);
  uint64_t wall_ns = os_now_ns() - start;
  program = 0;

#ifdef __linux__
  usage.ru_maxrss *= 1024;
#endif
  bool flooded = has_flooded();
  const char *ending = flooded ? "flooded" : WIFEXITED(status) ? "exited" : "signalled";
  dprintf(STDOUT_FILENO,
          RECORD_START "1,\"token\":\"%s\",\"ending\":\"%s\",\"code\":%d,\"calls\":1,"
                       "\"batch_ns\":[%llu],\"cpu_ns\":%lld,\"peak_rss_bytes\":%ld}\n",
          task.token, ending, WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status),
          (unsigned long long)wall_ns, ns_of(usage.ru_utime) + ns_of(usage.ru_stime),
          usage.ru_maxrss);
  _exit(flooded || status);
}
