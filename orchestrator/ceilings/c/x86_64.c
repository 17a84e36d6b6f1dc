/* SSE2, AVX and AVX-512 loops, chosen by what the running CPU and its OS support. */
#include "loops.h"

#include <cpuid.h>

typedef float Vector128 __attribute__((vector_size(16)));
typedef float Vector256 __attribute__((vector_size(32)));
typedef float Vector512 __attribute__((vector_size(64)));

#define REGISTER "v"
#define STORE_PAST_CACHE(at, low, high) \
  __builtin_nontemporal_store(low, at), __builtin_nontemporal_store(high, at + 1)
#define DRAIN() __asm__ volatile("sfence" ::: "memory")

#define NAMED(x) sse2_##x
#define LABEL "SSE2"
#define VECTOR Vector128
#define TARGET
#include "stream_loops.h"

#define NAMED(x) avx_##x
#define LABEL "AVX"
#define VECTOR Vector256
#define TARGET __attribute__((target("avx")))
#include "stream_loops.h"

#define NAMED(x) avx512_##x
#define LABEL "AVX-512"
#define VECTOR Vector512
#define TARGET __attribute__((target("avx512f")))
#include "stream_loops.h"

/* Twelve independent sums, twice over: enough for two pipes with a latency of six cycles. */
enum { STEPS = 24 };
#define EACH_SUM(instruction) ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr\n"

#define PEAK(name, dtype, macs, before, step, after)                                          \
  static void peak_##name(size_t iterations) {                                                \
    __asm__ volatile(before "\n.p2align 5\n1:\n" EACH_SUM(step)                               \
                         EACH_SUM(step) "dec %0\njnz 1b\n" after                              \
                     : "+r"(iterations)                                                       \
                     :                                                                        \
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",  \
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"); \
  }                                                                                           \
  static const PeakLoop name = {#name, dtype, STEPS * macs, peak_##name};

#define SSE(name, dtype, macs, multiply, add)                                          \
  PEAK(name, dtype, macs, EACH_SUM("pxor %%xmm\\r, %%xmm\\r") "pxor %%xmm14, %%xmm14", \
       "movaps %%xmm14, %%xmm13\n" multiply " %%xmm14, %%xmm13\n" add " %%xmm13, %%xmm\\r", "")
#define UNFUSED(name, dtype, macs, multiply, add, reg)     \
  PEAK(name, dtype, macs, "vzeroall",                      \
       multiply " %%" reg "14, %%" reg "15, %%" reg "13\n" \
       add " %%" reg "13, %%" reg "\\r, %%" reg "\\r", "vzeroupper")
#define FUSED(name, dtype, macs, instruction, reg) \
  PEAK(name, dtype, macs, "vzeroall",              \
       instruction " %%" reg "14, %%" reg "15, %%" reg "\\r", "vzeroupper")

SSE(mulps_128, "f32", 4, "mulps", "addps")
SSE(mulpd_128, "f64", 2, "mulpd", "addpd")
SSE(pmaddwd_128, "i8", 8, "pmaddwd", "paddd")
UNFUSED(mulps_256, "f32", 8, "vmulps", "vaddps", "ymm")
UNFUSED(mulpd_256, "f64", 4, "vmulpd", "vaddpd", "ymm")
UNFUSED(pmaddubsw_256, "i8", 32, "vpmaddubsw", "vpaddw", "ymm")
UNFUSED(pmaddubsw_512, "i8", 64, "vpmaddubsw", "vpaddw", "zmm")
FUSED(fmaddps_256, "f32", 8, "vfmadd231ps", "ymm")
FUSED(fmaddpd_256, "f64", 4, "vfmadd231pd", "ymm")
FUSED(fmaddps_512, "f32", 16, "vfmadd231ps", "zmm")
FUSED(fmaddpd_512, "f64", 8, "vfmadd231pd", "zmm")
FUSED(fmaddph_512, "f16", 32, "vfmadd231ph", "zmm")
FUSED(vnni_256, "i8", 32, "%{vex%} vpdpbusd", "ymm")
FUSED(vnni_512, "i8", 64, "vpdpbusd", "zmm")

typedef struct {
  unsigned eax, ebx, ecx, edx;
} Leaf;

static Leaf cpuid(unsigned leaf, unsigned subleaf) {
  Leaf bits = {0};
  __get_cpuid_count(leaf, subleaf, &bits.eax, &bits.ebx, &bits.ecx, &bits.edx);
  return bits;
}

static bool os_saves(unsigned registers) {
  if (!(cpuid(1, 0).ecx & bit_OSXSAVE)) return false;
  unsigned low, high;
  __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return (low & registers) == registers;
}

void offer_vector_loops(Loops *loops) {
  enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };
  Leaf basic = cpuid(1, 0), extended = cpuid(7, 0);
  bool avx = basic.ecx & bit_AVX && os_saves(YMM_STATE);
  bool fma = avx && basic.ecx & bit_FMA, avx2 = avx && extended.ebx & bit_AVX2;

  offer_peak(loops, fma ? &fmaddps_256 : avx ? &mulps_256 : &mulps_128);
  offer_peak(loops, fma ? &fmaddpd_256 : avx ? &mulpd_256 : &mulpd_128);
  offer_peak(loops, avx2 ? &pmaddubsw_256 : &pmaddwd_128);
  if (avx2 && cpuid(7, 1).eax & bit_AVXVNNI) offer_peak(loops, &vnni_256);
  (avx ? avx_offer_streams : sse2_offer_streams)(loops);
  loops->light_count = loops->stream_count;

  if (!(extended.ebx & bit_AVX512F && os_saves(ZMM_STATE))) return;
  offer_peak(loops, &fmaddps_512);
  offer_peak(loops, &fmaddpd_512);
  if (extended.ebx & bit_AVX512BW) offer_peak(loops, &pmaddubsw_512);
  if (extended.ecx & bit_AVX512VNNI) offer_peak(loops, &vnni_512);
  if (extended.edx & bit_AVX512FP16) offer_peak(loops, &fmaddph_512);
  avx512_offer_streams(loops);
}
