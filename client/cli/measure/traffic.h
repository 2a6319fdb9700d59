/* Sends one request over and over, at a concurrency or a rate, and measures the replies. */
#ifndef TKCTL_TRAFFIC_H
#define TKCTL_TRAFFIC_H

#include <signal.h>

#include "client/cli/core/cli.h"
#include "client/cli/measure/histogram.h"

/* A connection, and the request as it is sent there. */
struct sender {
    tk_client *client;
    tk_request *request;
    size_t in_flight;
};

struct traffic {
    struct sender *senders;
    size_t sender_count;
    size_t concurrency; /* The most in flight, over all senders. */
    double rate;        /* Requests due each second; 0 to send whenever there is room. */
    bool poisson;
    double seconds;            /* Sending stops after this long, */
    uint64_t requests;         /* or after this many. */
    const tk_reply *reference; /* If not NULL, what every reply's outputs must equal. */
    const char *label;         /* For the progress line. */
};

/* Times are of successful requests, and latency counts from when a request was due. */
struct measurement {
    size_t concurrency;
    double rate, seconds;
    uint64_t errors, wrong;
    uint64_t unsent;    /* Were due, but the run ended before there was room for them. */
    double batch_sizes; /* Summed. */
    struct error first_error;
    struct duration_histogram latency, queue, compute;
};

/* Once this is set, by a signal handler or by the loss of the daemon, nothing more is sent. */
extern volatile sig_atomic_t traffic_stopped;

/* Returns false only if it could not run. */
bool traffic_run(struct cli *cli, const struct traffic *traffic, struct measurement *measurement);

#endif
