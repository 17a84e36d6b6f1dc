/* Preloaded into a test's SSH server, so that the test changes no account of the system.
 * It lends `nobody` to an sshd that finds no `sshd` account for privilege separation,
 * hides the locked password that would make sshd refuse root even with a key,
 * and moves the home folder, where dropbear insists on finding authorized_keys. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pwd.h>
#include <shadow.h>
#include <stdlib.h>
#include <string.h>

struct passwd *getpwnam(const char *name) {
    struct passwd *(*real)(const char *) = dlsym(RTLD_NEXT, "getpwnam");
    struct passwd *user = real(strcmp(name, "sshd") == 0 ? "nobody" : name);
    char *home = getenv("ORCH_TEST_HOME");
    if (user && home) user->pw_dir = home;
    return user;
}

struct spwd *getspnam(const char *name) {
    (void)name;
    return NULL;
}
