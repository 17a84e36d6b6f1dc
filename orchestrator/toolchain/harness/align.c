/* Linked just before the kernel, so that the kernel starts on a page border whatever the size of
 * the harness. Where a loop falls in a cache line can change its speed by tens of percent. */
__asm__(".text\n"
        ".p2align 12\n");
