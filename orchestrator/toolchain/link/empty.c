/* zig links this, to show how it runs the linker. */
int main(void) { return 0; }
