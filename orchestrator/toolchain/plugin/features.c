/* Run under qemu, it prints what the emulated CPU has: HWCAP, HWCAP2 and the bytes of a vector. */
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

int main(void) {
  int length = prctl(PR_SVE_GET_VL);
  printf("features %lu %lu %d\n", getauxval(AT_HWCAP), getauxval(AT_HWCAP2),
         length < 0 ? 0 : length & PR_SVE_VL_LEN_MASK);
}
