/* What `make install` puts in place. The build has staged it under DESTDIR, with this PREFIX. */
#include "support/daemon/tkd.h"

#define PREFIX "/opt/tkd"

static const char *stage(void)
{
    return built_path("stage");
}

static const char *installed(const char *path)
{
    return test_format("%s" PREFIX "/%s", stage(), path);
}

static const char *output_of(struct outcome outcome)
{
    ck_assert_msg(outcome.status == 0, "status %d: %s", outcome.status, outcome.err);
    return outcome.out;
}

/* `line` is the words up to the cursor, as shell text. Returns the offers, each between spaces. */
static const char *complete(const char *line)
{
    return output_of(run_command(
        "PATH='%s':$PATH bash -c '. \"$0/$1\"; COMP_WORDS=(\"$@\"); COMP_CWORD=$(($# - 1)); "
        "\"_$1\" \"$1\"; printf \" %%s \" \"${COMPREPLY[@]}\"' '%s' %s",
        installed("bin"), installed("share/bash-completion/completions"), line));
}

static char *matches_in_help(const char *command, const char *pattern)
{
    return (char *)output_of(run_command("PATH='%s':$PATH; %s --help | grep -oE -e '%s'",
                                         installed("bin"), command, pattern));
}

/* `manual` is the part of a man page that is about the command. */
static void assert_flags_are_covered(const char *command, const char *manual)
{
    const char *offers = complete(test_format("%s --", command));
    char *flags = matches_in_help(command, "^ +(-., )?--[^ ]+");
    for (const char *line; (line = strsep(&flags, "\n")) && *line;) {
        const char *flag = strstr(line, "--");
        ASSERT_CONTAINS(offers, test_format(" %s ", flag));
        ASSERT_CONTAINS(manual, test_format(" %s ", flag));
    }
}

/* The headings and the options of a page, without their markup. */
static const char *outline(const char *page)
{
    return output_of(
        run_command("sed -nE 's/\\\\&?//g; s/^\\.(B|SS) .*/& /p' '%s'", installed(page)));
}

START_TEST(every_flag_of_tkd_is_in_its_man_page_and_completes)
{
    assert_flags_are_covered("tkd", outline("share/man/man8/tkd.8"));
}
END_TEST

START_TEST(so_is_every_command_and_flag_of_tkctl)
{
    const char *manual = outline("share/man/man1/tkctl.1"), *offers = complete("tkctl ''");
    char *commands = matches_in_help("tkctl", "^  [a-z]+");
    for (const char *line; (line = strsep(&commands, "\n")) && *line;) {
        const char *command = line + 2;
        ASSERT_CONTAINS(offers, test_format(" %s ", command));
        const char *section = strstr(manual, test_format(".SS %s ", command));
        ck_assert_msg(section, "the man page lacks %s", command);
        const char *next = strstr(section + 1, ".SS ");
        int length = next ? (int)(next - section) : (int)strlen(section);
        assert_flags_are_covered(test_format("tkctl %s", command),
                                 test_format("%.*s", length, section));
    }
}
END_TEST

START_TEST(ops_and_models_complete_as_plain_text)
{
    struct tkd tkd = tkd_start("");
    output_of(run_command("'%s' -s '%s' load client/demo/digits.onnx --name 'my $(model)'",
                          installed("bin/tkctl"), tkd.socket));
    ck_assert_str_eq(complete(test_format("tkctl -s '%s' infer m", tkd.socket)),
                     " my\\ \\$\\(model\\) ");
    ck_assert_str_eq(complete(test_format("tkctl -s '%s' op cums", tkd.socket)), " cumsum ");
    ck_assert_str_eq(complete("tkctl infer digits --priority h"), " high ");
    ck_assert_str_eq(complete("tkctl infer digits --fit ''"), " crop  stretch  pad ");
    ck_assert_str_eq(complete("tkctl --socket ''"), "  ");
    tkd_stop(tkd);
}
END_TEST

START_TEST(the_library_has_a_soname_and_only_tk_symbols)
{
    const char *library = installed("lib/libtkclient.so");
    ASSERT_CONTAINS(output_of(run_command("readelf -d '%s'", library)), "[libtkclient.so.1]");
    char *symbols =
        (char *)output_of(run_command("{ nm -D --defined-only '%s'; nm -g --defined-only '%s'; } | "
                                      "awk 'NF == 3 && $2 != \"A\" { print $3 }'",
                                      library, installed("lib/libtkclient.a")));
    ASSERT_CONTAINS(symbols, "tk_open");
    for (const char *symbol; (symbol = strsep(&symbols, "\n")) && *symbol;)
        ck_assert_msg(strncmp(symbol, "tk_", 3) == 0, "%s is exported", symbol);
}
END_TEST

static const char *const linkings[] = {
    "$(pkg-config --libs tkclient)",
    "-Wl,-Bstatic $(pkg-config --libs --static tkclient) -Wl,-Bdynamic",
};

START_TEST(a_program_built_with_pkg_config_runs_a_model)
{
    const char *program = test_format("%s/classify", temporary_folder());
    output_of(
        run_command("export PKG_CONFIG_LIBDIR='%s' PKG_CONFIG_SYSROOT_DIR='%s'; ${COMPILE:-cc}"
                    " tests/service/classify.c $(pkg-config --cflags tkclient) %s -o '%s'",
                    installed("lib/pkgconfig"), stage(), linkings[_i], program));
    struct tkd tkd = tkd_start("--models client/demo");
    ck_assert_str_eq(output_of(run_command("LD_LIBRARY_PATH='%s' TKD_SOCKET='%s' '%s'",
                                           installed("lib"), tkd.socket, program)),
                     "7\n");
    tkd_stop(tkd);
}
END_TEST

START_TEST(the_units_name_the_installed_programs)
{
    static const char *const units[] = {"lib/systemd/system/tkd.service",
                                        "lib/systemd/system/tkd@.service",
                                        "share/systemd/user/tkd.service"};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        const char *unit = read_file(installed(units[i]), NULL);
        ASSERT_CONTAINS(unit, "\nExecStart=" PREFIX "/bin/tkd ");
        ASSERT_CONTAINS(unit, "\nExecReload=" PREFIX "/bin/tkctl ");
    }
}
END_TEST

START_TEST(uninstall_leaves_only_what_is_not_ours)
{
    const char *copy = test_format("%s/with space", temporary_folder());
    output_of(
        run_command("cp -a '%s' '%s' && touch '%s" PREFIX "/bin/other'", stage(), copy, copy));
    output_of(run_command("env -u MAKEFLAGS make uninstall PREFIX=" PREFIX " DESTDIR='%s'", copy));
    ck_assert_str_eq(output_of(run_command("cd '%s' && find . ! -type d", copy)),
                     "." PREFIX "/bin/other\n");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("install");
    TCase *help = suite_add_case(suite, "help");
    tcase_add_test(help, every_flag_of_tkd_is_in_its_man_page_and_completes);
    tcase_add_test(help, so_is_every_command_and_flag_of_tkctl);
    tcase_add_test(help, ops_and_models_complete_as_plain_text);
    TCase *files = suite_add_case(suite, "files");
    tcase_add_test(files, the_library_has_a_soname_and_only_tk_symbols);
    ADD_TABLE_TEST(files, a_program_built_with_pkg_config_runs_a_model, linkings);
    tcase_add_test(files, the_units_name_the_installed_programs);
    tcase_add_test(files, uninstall_leaves_only_what_is_not_ours);
    return suite;
}
