/* Linked just before the kernel, so that the kernel starts on a page border whatever the size of
 * the harness. Where a loop falls in a cache line can change its speed by tens of percent.
 * Nothing refers to this page of padding, so each linker must be told to keep it. */
__asm__(
#ifdef __APPLE__
    ".text\n"
    ".no_dead_strip _orch_padding\n"
#else
    ".section .text.orch_padding, \"axR\", %progbits\n"
#endif
    ".p2align 12\n"
    "_orch_padding: .space 4096\n");
