/* A real daemon of the test's own, on a private socket. */
#ifndef TKD_TESTS_TKD_H
#define TKD_TESTS_TKD_H

#include "support/daemon/wire.h"
#include "support/process.h"
#include "support/suite.h"

struct tkd {
    struct process process;
    const char *socket;
};

/* The value of MESA_SHADER_CACHE_DIR for the tests' daemons. */
const char *shader_cache(void);

/* Returns once the daemon answers. `flags` is shell text, such as "--max-batch 1" or "". */
struct tkd tkd_start(const char *flags);
struct tkd tkd_start_at(const char *socket_path, const char *flags);
/* Sends SIGTERM. A crash, a failing exit status or a sanitizer's report fails the test. */
void tkd_stop(struct tkd tkd);
/* Returns once the daemon stands still. SIGCONT lets it go on. */
void tkd_freeze(struct tkd tkd);
/* What the daemon has logged so far. */
const char *tkd_log(struct tkd tkd);

/*
 * A case whose tests take turns with one daemon, `shared_tkd`. Each has a connection of its own,
 * `shared_wire`. With `baseline` the daemon is held to OpenGL ES 3.1's guaranteed limits.
 */
TCase *suite_add_daemon_case(Suite *suite, const char *name, bool baseline);
extern struct tkd shared_tkd;
extern struct wire *shared_wire;

/* Has `add_tests` fill two such cases, "full" and "baseline". */
void suite_add_both_ways(Suite *suite, void (*add_tests)(TCase *));

#endif
