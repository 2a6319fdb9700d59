#include "client/provider/base/settings.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

/* A CPU gets through about this many elements in the time of a trip to the daemon. */
#define DEFAULT_MIN_ELEMENTS 65536

static bool parse_text(const char *text, char *into, size_t size)
{
    return (size_t)snprintf(into, size, "%s", text) < size;
}

/* The program's locale may have a decimal comma, so not strtod(). */
static bool parse_number(const char *text, double *number)
{
    size_t whole = strspn(text, "0123456789"), point = text[whole] == '.';
    size_t fraction = strspn(text + whole + point, "0123456789");
    *number = 0;
    for (const char *at = text; *at; at++)
        *number = *at == '.' ? *number : *number * 10 + (*at - '0');
    for (size_t i = 0; i < fraction; i++)
        *number /= 10;
    return whole + fraction > 0 && !text[whole + point + fraction] && isfinite(*number);
}

static bool parse_flag(const char *text, bool *flag)
{
    *flag = strcmp(text, "1") == 0 || strcasecmp(text, "true") == 0;
    return *flag || strcmp(text, "0") == 0 || strcasecmp(text, "false") == 0;
}

static bool parse_priority(const char *text, tk_priority *priority)
{
    static const char *const names[] = {
        [TK_PRIORITY_HIGH] = "high", [TK_PRIORITY_NORMAL] = "normal", [TK_PRIORITY_LOW] = "low"};
    for (*priority = TK_PRIORITY_HIGH; *priority <= TK_PRIORITY_LOW; ++*priority)
        if (strcasecmp(text, names[*priority]) == 0)
            return true;
    return false;
}

static bool parse_timeout(const char *text, uint32_t *milliseconds)
{
    double seconds;
    if (!parse_number(text, &seconds))
        return false;
    *milliseconds = seconds > 0 ? (uint32_t)MIN(MAX(seconds * 1000, 1), UINT32_MAX) : 0;
    return true;
}

/* What the value should have been, or NULL if it is taken. */
static const char *apply(struct settings *settings, const char *key, const char *text)
{
    if (strcmp(key, "socket") == 0)
        return parse_text(text, settings->socket, sizeof settings->socket) ? NULL : "a path";
    if (strcmp(key, "program") == 0)
        return parse_text(text, settings->program, sizeof settings->program) ? NULL : "shorter";
    if (strcmp(key, "priority") == 0)
        return parse_priority(text, &settings->priority) ? NULL : "high, normal or low";
    if (strcmp(key, "timeout") == 0)
        return parse_timeout(text, &settings->timeout_ms) ? NULL : "a number of seconds";
    if (strcmp(key, "min_elements") == 0)
        return parse_number(text, &settings->min_elements) ? NULL : "a number";
    if (strcmp(key, "random") == 0)
        return parse_flag(text, &settings->random) ? NULL : "0 or 1";
    if (strcmp(key, "fallback") == 0)
        return parse_flag(text, &settings->fallback) ? NULL : "0 or 1";
    return "left out: there are socket, priority, timeout, min_elements, random, fallback, program";
}

static OrtStatus *set(struct settings *settings, const char *key, const char *text)
{
    const char *expected = apply(settings, key, text);
    if (!expected)
        return NULL;
    return ort_error(ORT_INVALID_ARGUMENT, PROVIDER_NAME ": the option %s=\"%s\" must be %s", key,
                     text, expected);
}

static OrtStatus *set_all(struct settings *settings, const OrtKeyValuePairs *entries)
{
    static const char prefix[] = "ep." PROVIDER_NAME ".";
    const char *const *keys, *const *values;
    size_t count;
    ort->GetKeyValuePairs(entries, &keys, &values, &count);
    for (size_t i = 0; i < count; i++)
        if (strncasecmp(keys[i], prefix, sizeof prefix - 1) == 0)
            TRY(set(settings, keys[i] + sizeof prefix - 1, values[i]));
    return NULL;
}

OrtStatus *settings_read(const OrtSessionOptions *options, struct settings *settings)
{
    *settings = (struct settings){.min_elements = DEFAULT_MIN_ELEMENTS};
    parse_text(program_invocation_short_name, settings->program, sizeof settings->program);
    const char *least = secure_getenv("TKD_MIN_ELEMENTS");
    if (least && *least)
        TRY(set(settings, "min_elements", least));
    OrtKeyValuePairs *entries;
    TRY(ort->GetSessionOptionsConfigEntries(options, &entries));
    OrtStatus *status = set_all(settings, entries);
    ort->ReleaseKeyValuePairs(entries);
    return status;
}
