/* Reads the device's meter while one entry runs. A process of its own does that, off the measuring
 * core where there is another, and the controller makes sense of the text. */
#define _GNU_SOURCE
#include "conductor.h"

#ifdef __linux__
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOG_SIZE = 1 << 20, READING_SIZE = 1 << 13, LINE_SIZE = 64 };

static struct readings {
  atomic_size_t size; /* of whole readings */
  char text[LOG_SIZE];
} *shared;
static pid_t reader;

/* A line for each file, which is empty if the file cannot be read. */
static void read_files(char *text) {
  char names[strlen(settings.meter) + 1], *rest = strcpy(names, settings.meter);
  char *end = text + READING_SIZE - LINE_SIZE - 2;
  for (char *name; text < end && (name = strsep(&rest, "\n"));) {
    int file = open(name, O_RDONLY);
    ssize_t size = read(file, text, LINE_SIZE);
    close(file);
    text[size > 0 ? size : 0] = 0;
    text += strcspn(text, "\n");
    *text++ = '\n';
  }
  *text = 0;
}

static void read_command(char *text) {
  FILE *output = popen(settings.meter, "r");
  strcpy(text + (output ? fread(text, 1, READING_SIZE - 2, output) : 0), "\n");
  if (output)
    pclose(output);
}

static _Noreturn void keep_reading(void) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  signal(SIGCHLD, SIG_DFL);
  for (int stream = 0, nowhere = open("/dev/null", O_RDWR); stream < 3; stream++)
    dup2(nowhere, stream);
  cpu_set_t others;
  memset(&others, 0xff, sizeof others);
  if (settings.core >= 0) {
    CPU_CLR(settings.core, &others);
    sched_setaffinity(0, sizeof others, &others);
  }
  /* A call of minutes must not fill the log, so the pace slows as it does. */
  for (size_t size = 0; size < LOG_SIZE - 2 * READING_SIZE && getppid() == settings.pid;) {
    char text[READING_SIZE];
    uint64_t start = os_now_ns();
    (*settings.meter == '/' ? read_files : read_command)(text);
    unsigned long long middle_ns = (start + os_now_ns()) / 2;
    shared->size = size += (size_t)sprintf(shared->text + size, "@%llu\n%s", middle_ns, text);
    uint64_t pause_ns = settings.meter_period_ns << (8 * size / LOG_SIZE);
    nanosleep(&(struct timespec){(time_t)(pause_ns / (1000 * MS)), (long)(pause_ns % (1000 * MS))}, NULL);
  }
  _exit(0);
}

void meter_start(void) {
  if (!shared)
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED)
    give_up("cannot allocate", "the meter's readings");
  shared->size = 0;
  if ((reader = fork()) < 0)
    give_up("cannot start", "reading the meter");
  if (!reader)
    keep_reading();
  strays_spare(METER_READER, reader);
}

const char *meter_stop(size_t *size) {
  kill(-reader, SIGKILL);
  kill(reader, SIGKILL);
  while (waitpid(reader, NULL, 0) < 0 && errno == EINTR) {
  }
  strays_spare(METER_READER, 0);
  *size = shared->size;
  return shared->text;
}
#else
/* macOS shows its meters only to root. */
void meter_start(void) {}

const char *meter_stop(size_t *size) {
  *size = 0;
  return "";
}
#endif
