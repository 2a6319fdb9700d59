/* tkd: computes tensors on one GPU for every program on the machine. */
#include <signal.h>
#include <stdlib.h>

#include "base/heap.h"
#include "base/log.h"
#include "server/process/server.h"
#include "server/process/systemd.h"

enum {
    EXIT_USAGE = 2
};

/* Before any thread starts. Each of these features gives wrong answers in Mesa 25.0. */
static void steady_zink(void)
{
    /* With a program for each size, it can return to the wrong one. */
    setenv("ZINK_INLINE_UNIFORMS", "false", 0);
    /* When it moves copies ahead, it leaves out the barriers between them. */
    setenv("ZINK_DEBUG", "noreorder", 0);
}

int main(int argc, char **argv)
{
    if (systemd_takes_log())
        log_with_priorities();
    struct options options;
    struct error error;
    if (!options_parse(&options, argc, argv, &error)) {
        log_error("%s; see tkd --help", error.message);
        return EXIT_USAGE;
    }
    if (options.help) {
        options_print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (options.version) {
        puts("tkd " TKD_VERSION);
        return EXIT_SUCCESS;
    }
    steady_zink();
    heap_configure();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* Weights that may not go to disk stay in memory. */
    return server_run(&options);
}
