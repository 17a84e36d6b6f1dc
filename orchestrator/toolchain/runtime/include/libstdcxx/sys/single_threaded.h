// libstdc++ counts references without atomics while glibc says that there is one thread. glibc has
// said so since 2.32, and executables must also start on older ones.
#pragma once

extern "C" char __libc_single_threaded __attribute__((__weak__));

__attribute__((__always_inline__)) inline bool __orch_is_single_threaded() {
  return &__libc_single_threaded && __libc_single_threaded;
}

#define __libc_single_threaded __orch_is_single_threaded()
