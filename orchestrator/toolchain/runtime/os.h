/* What differs between Linux and macOS for code that measures time. */
#pragma once

#include <stdint.h>
#include <time.h>

#ifdef __APPLE__
#include <pthread.h>

/* CLOCK_MONOTONIC moves in steps of a microsecond on macOS; this one in steps of 42 ns. */
static inline uint64_t os_now_ns(void) { return clock_gettime_nsec_np(CLOCK_UPTIME_RAW); }

/* macOS has no affinity. The highest QoS class is how a thread asks for the fast cores. */
static inline void os_prefer_fast_cores(void) {
  pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0);
}
#else
/* The raw clock is not slewed by NTP. */
static inline uint64_t os_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* On Linux a process inherits the conductor's affinity. */
static inline void os_prefer_fast_cores(void) {}
#endif
