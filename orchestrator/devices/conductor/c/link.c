/* The conductor's side of the link. Events are lines of JSON, held back and sent between launches
 * so that sshd does not work beside a measurement. Input brings plans, and is a lifeline: when it
 * ends or goes silent, the controller is gone, and so must the conductor be. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "conductor.h"

#define FLUSH_EVERY_NS (500 * MS)
/* Only a long launch or a wait is ever interrupted to say that the conductor lives. */
#define ALIVE_EVERY_NS (1000 * MS)

/* Should the link come back, this tells the controller to start again. */
enum { STATUS_LIFELINE_SILENT = 75 };

static char *pending;
static size_t pending_size, capacity;
static struct {
  char *bytes;
  size_t start, end, capacity;
} input;
static uint64_t heard_at, flushed_at;
static int wakeups[2];
static volatile sig_atomic_t told_to_stop;

static void on_signal(int number) {
  int saved = errno;
  told_to_stop |= number != SIGCHLD;
  (void)!write(wakeups[1], "", 1);
  errno = saved;
}

/* Returns what read(2) does. */
static ssize_t take_in(int file) {
  enum { CHUNK = 1 << 16 };
  if (input.start)
    memmove(input.bytes, input.bytes + input.start, input.end -= input.start);
  input.start = 0;
  if (input.capacity - input.end < CHUNK)
    input.bytes = grow(input.bytes, input.capacity = 2 * (input.end + CHUNK));
  ssize_t size = read(file, input.bytes + input.end, CHUNK);
  input.end += size > 0 ? (size_t)size : 0;
  return size;
}

void link_open(int first_plan) {
  heard_at = flushed_at = os_now_ns();
  if (pipe(wakeups))
    give_up("cannot make", "a pipe");
  for (int i = 0; i < 2; i++) {
    fcntl(wakeups[i], F_SETFL, O_NONBLOCK);
    fcntl(wakeups[i], F_SETFD, FD_CLOEXEC);
  }
  const int handled[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGPIPE};
  for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
    signal(handled[i], on_signal);
  for (ssize_t size; (size = take_in(first_plan));)
    if (size < 0 && errno != EINTR)
      give_up("cannot read", "the plan");
  close(first_plan);
}

__attribute__((format(printf, 1, 2))) static void append(const char *format, ...) {
  enum { LONGEST = 256 };
  if (capacity - pending_size < LONGEST && !(pending = realloc(pending, capacity += 1 << 16)))
    exit(1);
  va_list values;
  va_start(values, format);
  pending_size += (size_t)vsnprintf(pending + pending_size, LONGEST, format, values);
  va_end(values);
}

void event_begin(const char *name) { append(RECORD_START "1,\"event\":\"%s\"", name); }
void event_number(const char *key, long long value) { append(",\"%s\":%lld", key, value); }
void event_end(void) { append("}\n"); }

/* Bytes beyond ASCII pass as they are; the controller decodes them leniently. */
void event_text(const char *key, const char *text) {
  append(",\"%s\":\"", key);
  while (*text) {
    int plain = 0;
    while (plain < 200 && (unsigned char)text[plain] >= ' ' && !strchr("\"\\", text[plain]))
      plain++;
    if (plain)
      append("%.*s", plain, text);
    else if (*text == '"' || *text == '\\')
      append("\\%c", *text);
    else
      append("\\u%04x", *text);
    text += plain ?: 1;
  }
  append("\"");
}

/* Each byte as the character of its number, so that any output arrives as it is. */
void event_bytes(const char *key, const char *bytes, size_t size) {
  append(",\"%s\":\"", key);
  for (const char *end = bytes + size; bytes < end;) {
    int plain = 0;
    for (char c; plain < 200 && bytes + plain < end && (c = bytes[plain]) >= ' ' && c <= '~' &&
                 c != '"' && c != '\\';)
      plain++;
    if (plain)
      append("%.*s", plain, bytes);
    else
      append(*bytes == '\n' ? "\\n" : "\\u%04x", (unsigned char)*bytes);
    bytes += plain ?: 1;
  }
  append("\"");
}

/* Waits for `file`, a child's end or the timeout, and exits if the controller has gone. */
static bool attend(int file, short events, uint64_t timeout_ns) {
  struct pollfd files[] = {{file, events, 0}, {STDIN_FILENO, POLLIN, 0}, {wakeups[0], POLLIN, 0}};
  uint64_t wait_ns = timeout_ns < ALIVE_EVERY_NS ? timeout_ns : ALIVE_EVERY_NS;
  char ignored[512];
  if (poll(files, 3, (int)((wait_ns + MS - 1) / MS)) < 0)
    files[0].revents = files[1].revents = files[2].revents = 0;
  if (files[1].revents) {
    ssize_t size = take_in(STDIN_FILENO);
    if (size > 0)
      heard_at = os_now_ns();
    else if (size == 0 || (errno != EAGAIN && errno != EINTR))
      exit(1);
  }
  if (files[2].revents)
    (void)!read(wakeups[0], ignored, sizeof ignored);
  if (told_to_stop)
    exit(1);
  if (os_now_ns() - heard_at > settings.lifeline_ns)
    exit(STATUS_LIFELINE_SILENT);
  return files[0].revents;
}

/* The shell shares stdout and goes on using it, so it is not made non-blocking. Once it is
 * writable, it takes PIPE_BUF bytes without a wait. */
void link_flush(void) {
  for (size_t sent = 0, left; (left = pending_size - sent);) {
    if (!attend(STDOUT_FILENO, POLLOUT, ALIVE_EVERY_NS))
      continue;
    ssize_t size = write(STDOUT_FILENO, pending + sent, left < PIPE_BUF ? left : PIPE_BUF);
    if (size >= 0)
      sent += (size_t)size;
    else if (errno != EAGAIN && errno != EINTR)
      exit(1);
  }
  pending_size = 0;
  flushed_at = os_now_ns();
  lock_renew();
}

void link_flush_if_due(void) {
  if (os_now_ns() - flushed_at >= FLUSH_EVERY_NS)
    link_flush();
}

/* Whether `file` can be read. It may return early, as when a child ends. */
bool link_wait(int file, uint64_t timeout_ns) {
  if (os_now_ns() - flushed_at >= ALIVE_EVERY_NS) {
    event_begin("alive");
    event_end();
    link_flush();
  }
  return attend(file, POLLIN, timeout_ns);
}

void link_sleep(uint64_t duration_ns) {
  for (uint64_t end = os_now_ns() + duration_ns, now; (now = os_now_ns()) < end;)
    link_wait(-1, end - now);
}

/* The next line, for the caller to free. While it waits, nobody listens, so it says nothing. */
char *link_read_line(void) {
  const char *end;
  while (!(end = memchr(input.bytes + input.start, '\n', input.end - input.start)))
    attend(-1, 0, ALIVE_EVERY_NS);
  /* A tar that stops at the end of its archive may leave the padding unread. */
  while (!input.bytes[input.start])
    input.start++;
  size_t length = (size_t)(end - input.bytes) - input.start;
  char *line = memcpy(grow(NULL, length + 1), end - length, length);
  line[length] = 0;
  input.start += length + 1;
  return line;
}

/* Some of the next `*size` bytes, and how many. They last until the link is next used. */
const char *link_read_bytes(size_t *size) {
  while (input.start == input.end)
    link_wait(-1, ALIVE_EVERY_NS);
  if (*size > input.end - input.start)
    *size = input.end - input.start;
  input.start += *size;
  return input.bytes + input.start - *size;
}

void link_tell(const char *event, const char *detail) {
  event_begin(event);
  event_text("detail", detail);
  event_end();
  link_flush();
}

_Noreturn void give_up(const char *what, const char *subject) {
  char message[1024];
  snprintf(message, sizeof message, "%s %s: %s", what, subject, strerror(errno));
  link_tell("error", message);
  exit(1);
}

void *grow(void *block, size_t size) {
  if (!(block = realloc(block, size)))
    give_up("cannot allocate", "the plan");
  return block;
}
