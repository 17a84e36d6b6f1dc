/* How the harness speaks to count.c. With no plugin to hear them, both do nothing. */
#pragma once

/* `movk xzr, 0x6f72, lsl 48`, just before the call to count. */
#define COUNTED_CALL_MARK 0xf2edee5f

/* getpid(COUNT_QUESTION, &count) has the last such call's instructions written to `count`. */
#define COUNT_QUESTION 0x6f7263682d636e74u
