#include <stdio.h>
#include <sys/utsname.h>

int main(void) {
    struct utsname system;
    return uname(&system) != 0 || puts(system.machine) < 0;
}
