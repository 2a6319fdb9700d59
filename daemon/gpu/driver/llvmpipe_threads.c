/*
 * A dispatch wakes them all while its caller still holds a core, so the kernel often queues two on
 * one core, and leaves the other idle for the few milliseconds that the dispatch lasts.
 */
#include "gpu/driver/llvmpipe_threads.h"

#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/util/macros.h"

#define THREADS "/proc/self/task/"

enum {
    NAME_BYTES = 16
};

static bool has_name(const char *path, const char *name)
{
    char found[NAME_BYTES];
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool same = fscanf(file, "%15[^\n]", found) == 1 && strcmp(found, name) == 0;
    (void)fclose(file);
    return same;
}

/* Mesa names its other threads, so these alone keep the name of the one that started them. */
static int find_workers(pid_t workers[CPU_SETSIZE])
{
    char name[NAME_BYTES];
    glob_t names;
    if (pthread_getname_np(pthread_self(), name, sizeof name) != 0 ||
        glob(THREADS "*/comm", 0, NULL, &names) != 0)
        return 0;
    int count = 0;
    for (size_t i = 0; i < names.gl_pathc && count < CPU_SETSIZE; i++) {
        pid_t thread = (pid_t)strtol(names.gl_pathv[i] + strlen(THREADS), NULL, 10);
        if (thread != gettid() && has_name(names.gl_pathv[i], name))
            workers[count++] = thread;
    }
    globfree(&names);
    return count;
}

static void pin_in_turn(const pid_t *workers, int count, const cpu_set_t *allowed)
{
    for (size_t core = 0; count > 0; core = (core + 1) % CPU_SETSIZE) {
        if (!CPU_ISSET(core, allowed))
            continue;
        cpu_set_t own;
        CPU_ZERO(&own);
        CPU_SET(core, &own);
        (void)sched_setaffinity(workers[--count], sizeof own, &own);
    }
}

int pin_llvmpipe_threads(void)
{
    pid_t workers[CPU_SETSIZE];
    int count = find_workers(workers);
    cpu_set_t allowed;
    /* With cores to spare, the kernel does better. */
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || count < CPU_COUNT(&allowed))
        return MAX(count, 1);
    pin_in_turn(workers, count, &allowed);
    return CPU_COUNT(&allowed);
}
