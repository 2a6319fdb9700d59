/* libuv's uv_get_constrained_memory() knows version 2 only from 1.45, and no cgroup's ancestors. */
#include "server/process/machine.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/util/macros.h"

/* Each limit is the number after `key`, at the start of a line of `file`. */
static const struct limit {
    const char *controller, *mount, *file, *key;
} limits[] = {
    {"", "", "memory.max", ""},
    {"", "", "memory.high", ""}, /* Past this a process is throttled to a crawl. */
    {"memory", "/memory", "memory.limit_in_bytes", ""},
    /* This includes the ancestors that a container cannot see. */
    {"memory", "/memory", "memory.stat", "hierarchical_memory_limit "},
};

/* UINT64_MAX if the file is not there, or says "max". */
static uint64_t read_limit(const char *root, const struct limit *limit, const char *cgroup)
{
    char path[PATH_MAX], line[128];
    snprintf(path, sizeof path, "%s/sys/fs/cgroup%s%s/%s", root, limit->mount, cgroup, limit->file);
    FILE *file = fopen(path, "re");
    if (!file)
        return UINT64_MAX;
    uint64_t bytes = 0;
    while (bytes == 0 && fgets(line, sizeof line, file))
        if (strncmp(line, limit->key, strlen(limit->key)) == 0)
            bytes = strtoull(line + strlen(limit->key), NULL, 10);
    fclose(file);
    return bytes ? bytes : UINT64_MAX;
}

/* A container may be told its path on the host, and yet have its own cgroup mounted as the top. */
static uint64_t least_from(const char *root, const struct limit *limit, const char *cgroup)
{
    char path[PATH_MAX / 2];
    snprintf(path, sizeof path, "%s", cgroup);
    uint64_t least = read_limit(root, limit, path);
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        uint64_t above = read_limit(root, limit, path);
        least = MIN(least, above);
    }
    return least;
}

uint64_t machine_memory(const char *root)
{
    uint64_t least = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file)
        return least;
    while (fgets(line, sizeof line, file)) { /* ID:CONTROLLER:PATH */
        char *rest = line;
        strsep(&rest, ":");
        const char *controller = strsep(&rest, ":"), *cgroup = strsep(&rest, "\n");
        for (const struct limit *limit = limits; cgroup && limit < limits + COUNT_OF(limits);
             limit++) {
            uint64_t bytes = strcmp(controller, limit->controller) == 0
                                 ? least_from(root, limit, cgroup)
                                 : UINT64_MAX;
            least = MIN(least, bytes);
        }
    }
    fclose(file);
    return least;
}
