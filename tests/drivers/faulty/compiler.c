/*
 * A compiler that changes arithmetic. DRIVER_FAULT=reciprocal divides as GPUs do, by a reciprocal
 * that, like their roots, is a last place out. DRIVER_FAULT=miscompile gets sums wrong in the
 * shaders that have the text DRIVER_VICTIM.
 */
#include <ctype.h>
#include <stdio.h>

#include "drivers/faulty/faulty.h"

#define PRECISION "precision highp int;\n"

/* x / y becomes x * over(y) / under(y), which leaves integers as they were. */
static const char rough_arithmetic[] =
    "float rough(float x) {\n"
    "    uint bits = floatBitsToUint(x);\n"
    "    return (bits & 0x3fffffu) == 0u ? x : uintBitsToFloat(bits ^ 1u);\n"
    "}\n"
    "float over(float y) { return rough(1.0 / y); }\n"
    "float under(float y) { return 1.0; }\n"
    "vec2 over(vec2 y) { return vec2(over(y.x), over(y.y)); }\n"
    "vec4 over(vec4 y) { return vec4(over(y.xy), over(y.zw)); }\n"
    "float under(vec2 y) { return 1.0; }\n"
    "float under(vec4 y) { return 1.0; }\n"
    "int over(int y) { return 1; }\n"
    "int under(int y) { return y; }\n"
    "uint over(uint y) { return 1u; }\n"
    "uint under(uint y) { return y; }\n"
    "#define sqrt(x) rough(sqrt(x))\n"
    "#define inversesqrt(x) rough(inversesqrt(x))\n";

static int operand_length(const char *text)
{
    int length = 0;
    for (int depth = 0;; length++) {
        char next = text[length];
        if (depth == 0 && !isalnum((unsigned char)next) && !strchr("_.([", next))
            return length;
        depth += (next == '(' || next == '[') - (next == ')' || next == ']');
    }
}

/* Macros are left alone, since some must stay constant. None divides floats. */
static void divide_roughly(FILE *out, const char *text)
{
    for (bool code = *text != '#'; *text; text++) {
        if (code && strncmp(text, " / ", 3) == 0) {
            int length = operand_length(text += 3);
            fprintf(out, " * over(%.*s) / under(%.*s)", length, text, length, text);
            text += length;
        }
        fputc(*text, out);
        if (*text == '\n')
            code = text[1] != '#' && (code || text[-1] != '\\');
        else if (strncmp(text, "//", 2) == 0)
            code = false;
    }
}

static void write_rough(FILE *out, const char *part)
{
    const char *precision = strstr(part, PRECISION);
    size_t head = precision ? (size_t)(precision - part) + strlen(PRECISION) : 0;
    fprintf(out, "%.*s%s", (int)head, part, precision ? rough_arithmetic : "");
    divide_roughly(out, part + head);
}

static void write_wrong(FILE *out, const char *part)
{
    const char *victim = getenv("DRIVER_VICTIM");
    if (victim && strstr(part, victim))
        fputs(
            "#define finish(folded) finish(-(folded))\n"
            "#define finish_tile(row, column) sums[0][0] = -sums[0][0], finish_tile(row, column)\n"
            "#define finish_block(row, column) sums[0][0] = -sums[0][0], finish_block(row, "
            "column)\n",
            out);
    fputs(part, out);
}

static void rewrite(GLuint shader, GLsizei count, const GLchar *const *parts, const GLint *lengths)
{
    (void)lengths;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (GLsizei i = 0; i < count; i++)
        (fault_is("reciprocal") ? write_rough : write_wrong)(out, parts[i]);
    fclose(out);
    REAL(glShaderSource)(shader, 1, (const char *const *)&text, NULL);
    free(text);
}

__attribute__((constructor)) static void plant(void)
{
    if (fault_is("reciprocal") || fault_is("miscompile"))
        epoxy_glShaderSource = rewrite;
}
