#include "server/process/options.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "device/family.h"
#include "proto/util/clock.h"
#include "proto/util/nearest.h"
#include "proto/util/size.h"
#include "queue/cost.h"

struct unit {
    const char *suffix;
    uint64_t scale;
};

/* A kind of value. Without units, it is text. */
struct kind {
    const char *placeholder, *description;
    const struct unit *units;
};

static const struct unit count_units[] = {{"", 1}, {0}};
static const struct unit size_units[] = {
    {"", 1},     {"B", 1},     {"K", KIB}, {"KB", KIB}, {"KiB", KIB}, {"M", MIB},
    {"MB", MIB}, {"MiB", MIB}, {"G", GIB}, {"GB", GIB}, {"GiB", GIB}, {0},
};
static const struct unit time_units[] = {
    {"us", NS_PER_MS / 1000}, {"ms", NS_PER_MS}, {"s", NS_PER_SECOND}, {0}};

static const struct kind a_path = {"PATH"}, a_folder = {"DIR"}, a_name = {"NAME"};
static const struct kind a_count = {"N", "a whole number above 0", count_units};
static const struct kind a_size = {"SIZE", "a size above 0, such as 512M or 1.5G", size_units};
static const struct kind a_time = {"TIME", "a time such as 500us, 2ms or 10s", time_units};

struct flag {
    const char *name;
    const struct kind *kind; /* NULL for a switch. */
    size_t field;
    const char *help;
};

#define FIELD(name) offsetof(struct options, name)

static const struct flag flags[] = {
    {"socket", &a_path, FIELD(socket), "where to listen (where clients look first)"},
    {"models", &a_folder, FIELD(models), "serve each DIR/NAME.onnx as NAME; SIGHUP reloads"},
    {"device", &a_name, FIELD(device), "part of a GPU's name, or its path (the best GPU)"},
    {"family", &a_name, FIELD(family), "plan for amd, mali, generic... (the GPU's own)"},
    {"require-gpu", NULL, FIELD(require_gpu), "exit rather than use a software renderer"},
    {"baseline", NULL, FIELD(baseline), "use only what OpenGL ES 3.1 guarantees"},
    {"max-batch", &a_count, FIELD(max_batch), "fill batches up to N (by measured cost, up to 256)"},
    {"batch-delay", &a_time, FIELD(batch_delay_ns), "wait this long for a batch to fill (0s)"},
    {"memory", &a_size, FIELD(memory), "fit the defaults below to this (RAM, or the cgroup's)"},
    {"device-memory", &a_size, FIELD(device_memory),
     "GPU memory in all (7/8 of a card's, or by --memory)"},
    {"resident-memory", &a_size, FIELD(resident_memory), "resident tensors (half of that)"},
    {"request-memory", &a_size, FIELD(request_memory), "requests and replies (share what is left)"},
    {"model-memory", &a_size, FIELD(model_memory), "clients' models (likewise)"},
    {"shm-memory", &a_size, FIELD(shm_memory), "clients' shared memory (likewise)"},
    {"max-message", &a_size, FIELD(max_message), "one message (2G)"},
    {"max-in-flight", &a_count, FIELD(max_in_flight), "a connection's unanswered requests (1024)"},
    {"max-backlog", &a_size, FIELD(max_backlog),
     "a connection's backlog (256M, at most --memory/16)"},
    {"max-connections", &a_count, FIELD(max_connections), "connections in all (4096)"},
    {"receive-timeout", &a_time, FIELD(receive_timeout_ns), "for a large message to arrive (30s)"},
    {"drain-timeout", &a_time, FIELD(drain_timeout_ns), "for work to finish after SIGTERM (10s)"},
    {"hang-timeout", &a_time, FIELD(hang_timeout_ns), "exit if one GPU step takes this long (60s)"},
    {"help", NULL, FIELD(help), "show this text"},
    {"version", NULL, FIELD(version), "show the version"},
};

void options_print_help(FILE *stream)
{
    fputs("Usage: tkd [OPTION]...\n"
          "Computes tensors and runs ONNX models on one GPU for every program on the machine.\n"
          "It stays in the foreground and logs to standard error. Defaults are in brackets.\n\n",
          stream);
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        char usage[32];
        snprintf(usage, sizeof usage, "%s %s", flag->name,
                 flag->kind ? flag->kind->placeholder : "");
        fprintf(stream, "  --%-22s%s\n", usage, flag->help);
    }
    fputs("\nOf the last four memory budgets, a user may take 3/4 and a connection 1/2.\n"
          "A user may also take 3/4 of the connections.\n",
          stream);
}

static bool parse_number(const struct kind *kind, const char *text, uint64_t *number)
{
    char *suffix;
    double value = strtod(text, &suffix);
    if (suffix == text)
        return false;
    suffix += strspn(suffix, " ");
    const struct unit *unit = kind->units;
    while (unit->suffix && strcasecmp(unit->suffix, suffix) != 0)
        unit++;
    if (!unit->suffix && (value != 0 || *suffix))
        return false;
    value *= (double)unit->scale;
    if (!(value >= (kind == &a_time ? 0 : 1) && value <= 0x1p56))
        return false;
    *number = (uint64_t)value;
    return kind != &a_count || (double)*number == value;
}

static bool set_flag(struct options *options, const struct flag *flag, const char *text,
                     struct error *error)
{
    void *field = (char *)options + flag->field;
    if (!flag->kind)
        *(bool *)field = true;
    else if (!*text)
        return error_set(error, STATUS_INVALID_ARGUMENT, "--%s is empty", flag->name);
    else if (!flag->kind->units)
        *(const char **)field = text;
    else if (!parse_number(flag->kind, text, field))
        return error_set(error, STATUS_INVALID_ARGUMENT, "--%s needs %s, not \"%s\"", flag->name,
                         flag->kind->description, text);
    return true;
}

static const char *default_socket(struct options *options)
{
    const char *chosen = getenv("TKD_SOCKET"), *runtime = getenv("XDG_RUNTIME_DIR");
    if (chosen && *chosen)
        return chosen;
    snprintf(options->default_socket, sizeof options->default_socket, "%s/tkd/tkd.sock",
             runtime && *runtime ? runtime : "/run");
    return options->default_socket;
}

static bool refuse_flag(const char *word, struct error *error)
{
    error_set(error, STATUS_INVALID_ARGUMENT, "%s is not an option", word);
    const char *name = word + strspn(word, "-");
    struct nearest nearest = nearest_to(name, strcspn(name, "="));
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        nearest_offer(&nearest, flags[i].name);
    return nearest_suggest(&nearest, "--", error);
}

static bool parse_flags(struct options *options, int count, char **arguments, struct error *error)
{
    struct option table[COUNT_OF(flags) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        table[i] = (struct option){flags[i].name, flags[i].kind ? required_argument : no_argument};
    optind = 0;
    for (int found, index; (found = getopt_long(count, arguments, ":h", table, &index)) != -1;) {
        if (found == '?')
            return refuse_flag(arguments[optind - 1], error);
        if (found == ':')
            return error_set(error, STATUS_INVALID_ARGUMENT, "%s needs a value",
                             arguments[optind - 1]);
        if (found == 'h')
            options->help = true;
        else if (!set_flag(options, &flags[index], optarg, error))
            return false;
    }
    return optind == count || refuse_flag(arguments[optind], error);
}

bool options_parse(struct options *options, int count, char **arguments, struct error *error)
{
    *options = (struct options){
        .max_message = 2 * GIB,
        .max_in_flight = 1024,
        .max_connections = 4096,
        .receive_timeout_ns = 30 * NS_PER_SECOND,
        .drain_timeout_ns = 10 * NS_PER_SECOND,
        .hang_timeout_ns = 60 * NS_PER_SECOND,
    };
    options->socket = default_socket(options);
    if (!parse_flags(options, count, arguments, error))
        return false;
    if (options->family && !family_named(options->family))
        return error_set(error, STATUS_INVALID_ARGUMENT,
                         "--family needs " FAMILY_NAMES ", not \"%s\"", options->family);
    return options->max_batch <= LARGEST_BATCH ||
           error_set(error, STATUS_INVALID_ARGUMENT, "--max-batch is at most %d, not %" PRIu64,
                     LARGEST_BATCH, options->max_batch);
}
