/* tkctl stats and top. */
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/cli/commands/commands.h"
#include "client/cli/core/call.h"
#include "client/cli/core/text.h"
#include "client/cli/output/overview.h"
#include "client/cli/output/prometheus.h"

#define CLEAR_SCREEN "\033[H\033[J"

enum {
    LINES_BESIDE_ROWS = 15 /* The overview's totals, headings and gaps. */
};

static bool stats(struct cli *cli)
{
    bool prometheus = option_flag(cli, "prometheus");
    if (prometheus && cli->json)
        return cli_misuse(cli, "choose one of --prometheus and --json");
    AUTO_REPLY *reply = cli_call(cli, tk_method("stats"));
    if (!reply)
        return false;
    if (prometheus)
        prometheus_print(tk_result(reply));
    else if (cli->json)
        print_json(value_to_json(tk_result(reply)));
    else
        overview_print(tk_result(reply), NULL, SIZE_MAX);
    return true;
}

const struct command stats_command = {
    .name = "stats",
    .operands = "",
    .summary = "Show the counters of the daemon, its models and its clients",
    .options = {(const struct option[]){
        {"prometheus", NULL, "print Prometheus's text format"},
        {0},
    }},
    .run = stats,
};

static size_t rows_that_fit(void)
{
    struct winsize window;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0)
        return SIZE_MAX;
    return (size_t)MAX((window.ws_row - LINES_BESIDE_ROWS) / 2, 1);
}

static void show_frame(const struct cli *cli, const tk_reply *reply, const tk_reply *earlier)
{
    if (cli->json && reply) {
        print_json(value_to_json(tk_result(reply)));
    } else if (cli->json) {
        print_json(json_pack("{s:o}", "error", error_to_json(&cli->error)));
    } else {
        fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "", stdout);
        if (reply)
            overview_print(tk_result(reply), tk_result(earlier), rows_that_fit());
        else
            print_text(stdout, cli->error.message);
        putchar('\n');
    }
}

static bool top(struct cli *cli)
{
    double interval = 1;
    int64_t frames = INT64_MAX;
    if (!option_seconds(cli, "interval", &interval) ||
        !option_count(cli, "count", INT32_MAX, &frames))
        return false;
    if (interval < 0.01 || interval > 3600)
        return cli_misuse(cli, "--interval must be from 10ms to 1h");
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ); /* Whole frames, so that they do not flicker. */

    AUTO_REPLY *earlier = cli_call(cli, tk_method("stats"));
    if (!earlier)
        return false;
    if (!cli->json && isatty(STDOUT_FILENO))
        show_frame(cli, earlier, NULL);
    /* From here on a failed call is shown and outlived: the daemon may be restarting. */
    for (; frames > 0 && fflush(stdout) == 0; frames--) {
        poll(NULL, 0, (int)(interval * 1000));
        tk_reply *reply = cli_call(cli, tk_method("stats"));
        show_frame(cli, reply, earlier);
        tk_reply_free(earlier);
        earlier = reply;
    }
    return true;
}

const struct command top_command = {
    .name = "top",
    .operands = "",
    .summary = "Watch which models and clients use the GPU",
    .details = "REQUESTS and GPU cover the last interval, and the other columns the whole life of\n"
               "their row. With --json, each interval is a line. Ctrl-C ends it.\n",
    .options = {(const struct option[]){
        {"interval", "TIME", "between updates (default: 1s)"},
        {"count", "N", "stop after N updates", 'n'},
        {0},
    }},
    .run = top,
};
