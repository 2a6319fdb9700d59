#include "server/setup/fallback.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

#define MALI_NODE "/dev/mali0" /* Of ARM's own driver, which has no render node. */

static void blame_node(const char *node, struct error *cause)
{
    int fd = open(node, O_RDWR | O_CLOEXEC);
    if (fd >= 0) {
        close(fd);
        error_set(cause, STATUS_UNAVAILABLE,
                  "no driver offers OpenGL ES 3.1 for %s; install Mesa or the GPU maker's EGL "
                  "driver, in a version that knows this GPU",
                  node);
    } else if (errno == EACCES || errno == EPERM) {
        error_set(cause, STATUS_PERMISSION_DENIED,
                  "no permission to open %s; add this user to the file's group (usually render or "
                  "video), "
                  "and allow the device in the unit or container",
                  node);
    } else {
        error_set(cause, STATUS_UNAVAILABLE, "cannot open %s: %s", node, strerror(errno));
    }
}

struct error fallback_cause(const char *folder)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/renderD*", folder);
    struct error cause;
    error_set(&cause, STATUS_NOT_FOUND,
              "no render node is in %s; the machine has no GPU, its kernel driver is not loaded, "
              "or the container was not given the device",
              folder);
    glob_t nodes = {0};
    glob(pattern, 0, NULL, &nodes);
    /* Of several nodes, one that is shut to us says the most. */
    for (size_t i = 0; i < nodes.gl_pathc && cause.code != STATUS_PERMISSION_DENIED; i++)
        blame_node(nodes.gl_pathv[i], &cause);
    globfree(&nodes);
    return cause;
}

bool fallback_check(const struct device_info *device, bool chosen, bool require_gpu,
                    struct error *error)
{
    if (!device->software || (chosen && !require_gpu))
        return true;
    if (chosen)
        return error_set(error, STATUS_INVALID_ARGUMENT,
                         "--require-gpu forbids the software renderer that --device chose");
    struct error cause = fallback_cause("/dev/dri");
    if (access(MALI_NODE, F_OK) == 0)
        blame_node(MALI_NODE, &cause);
    if (require_gpu)
        return error_set(error, cause.code, "--require-gpu forbids the software renderer: %s",
                         cause.message);
    log_warning("NO GPU IS IN USE, and the CPU is far slower: %s", cause.message);
    return true;
}
