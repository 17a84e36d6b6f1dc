/* Calls the kernel with a mark in each register that a function must preserve, and sees what is
 * there afterwards. The stand-in keeps nothing on the stack, where arguments may be. */
#include "../../../toolchain/plugin/marks.h"
#include "../harness.h"

/* In the order of _CALLEE_SAVED in kinds/kernel/record.py, with the stack pointer last. */
#ifdef __aarch64__
enum { FIRST_NAME = 0, COUNT = 20 };
#else
enum { FIRST_NAME = 20, COUNT = 7 };
#endif

/* The assembly below knows these offsets: 0, 160, 320, 480 and 488. */
__attribute__((used, visibility("hidden"))) struct {
  uint64_t callers[20], marks[20], afterwards[20];
  void *kernel, *return_address;
} orch_registers __asm__("orch_registers");

__attribute__((visibility("hidden"))) void orch_stand_in(void) __asm__("orch_stand_in");

#ifdef __aarch64__
#ifdef __APPLE__
#define FIND_REGISTERS "adrp x16, orch_registers@PAGE\n add x16, x16, orch_registers@PAGEOFF\n"
#else
#define FIND_REGISTERS "adrp x16, orch_registers\n add x16, x16, :lo12:orch_registers\n"
#endif
#define EACH(pair, one, at)                                                                        \
  pair " x19, x20, [x16, " at "+0]\n" pair " x21, x22, [x16, " at "+16]\n"                         \
  pair " x23, x24, [x16, " at "+32]\n" pair " x25, x26, [x16, " at "+48]\n"                        \
  pair " x27, x28, [x16, " at "+64]\n" one " x29, [x16, " at "+80]\n"                              \
  pair " d8, d9, [x16, " at "+88]\n" pair " d10, d11, [x16, " at "+104]\n"                         \
  pair " d12, d13, [x16, " at "+120]\n" pair " d14, d15, [x16, " at "+136]\n"
#define SAVE(at) EACH("stp", "str", at) "mov x17, sp\n str x17, [x16, " at "+152]\n"
#define LOAD(at) EACH("ldp", "ldr", at)
#define QUOTED(word) #word
#define INSTRUCTION(word) ".inst " QUOTED(word) "\n"

__asm__(".text\n .p2align 2\n"
        "orch_stand_in:\n" FIND_REGISTERS SAVE("0")
        "str x30, [x16, 488]\n" LOAD("160")
        "ldr x17, [x16, 480]\n" INSTRUCTION(COUNTED_CALL_MARK)
        "blr x17\n" FIND_REGISTERS SAVE("320") LOAD("0")
        "ldr x17, [x16, 152]\n mov sp, x17\n"
        "ldr x30, [x16, 488]\n ret\n");
#else
#define AT(at) "orch_registers+" at "(%rip)"
#define EACH(move, at)                                                                             \
  move("%rbx", at "+0") move("%rbp", at "+8") move("%r12", at "+16") move("%r13", at "+24")        \
  move("%r14", at "+32") move("%r15", at "+40")
#define SAVE(name, at) "mov " name ", " AT(at) "\n"
#define LOAD(name, at) "mov " AT(at) ", " name "\n"

__asm__(".text\n"
        "orch_stand_in:\n"
        "popq " AT("488") "\n" EACH(SAVE, "0") SAVE("%rsp", "48") EACH(LOAD, "160")
        "call *" AT("480") "\n" EACH(SAVE, "320") SAVE("%rsp", "368")
        EACH(LOAD, "0") LOAD("%rsp", "48")
        "pushq " AT("488") "\n ret\n");
#endif

void *orch_watching(void *kernel) {
  orch_registers.kernel = kernel;
  for (int i = 0; i < COUNT; i++)
    orch_registers.marks[i] = 0x9e3779b97f4a7c15u * (uint64_t)(i + 1);
  return (void *)orch_stand_in;
}

bool registers_are_restored(struct fault *fault) {
  orch_registers.marks[COUNT - 1] = orch_registers.callers[COUNT - 1];
  size_t changed = 0;
  for (int i = 0; i < COUNT; i++)
    changed |= (size_t)(orch_registers.afterwards[i] != orch_registers.marks[i]) << (FIRST_NAME + i);
  if (changed)
    *fault = (struct fault){.kind = "registers", .index = changed};
  return !changed;
}
