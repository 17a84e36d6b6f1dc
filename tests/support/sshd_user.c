/* Preloaded into an sshd that root starts on a machine with no `sshd` account.
 * It lends `nobody` for privilege separation, so that the tests add no user to the system. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pwd.h>
#include <string.h>

struct passwd *getpwnam(const char *name) {
    struct passwd *(*real)(const char *) = dlsym(RTLD_NEXT, "getpwnam");
    return real(strcmp(name, "sshd") == 0 ? "nobody" : name);
}
