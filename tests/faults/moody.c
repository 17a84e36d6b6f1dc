/* Doubles a vector, and misbehaves as the files in the device's work folder tell it to. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static int asked(const char *file) { return !access(file, F_OK); }

static void misbehave(void) {
  if (asked("hold"))
    close(creat("held", 0644));
  while (asked("hold"))
    usleep(2000);
  if (asked("crash"))
    *(volatile int *)8 = 0;
  if (asked("hang") && fork() >= 0)
    for (;;)
      pause();
  if (asked("flood"))
    for (;;)
      printf("%4000s\n", "more");
  if (asked("print"))
    printf("hello {\"format_version\": from the kernel");
}

void moody(float *a, float *c) {
  static int calls;
  if (!calls++)
    misbehave();
  for (long i = 0; i < N; i++)
    c[i] = 2 * a[i];
}
