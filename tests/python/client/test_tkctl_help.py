"""The manual gives the defaults that `tkctl --help` does. The man page is made from the help."""

import re
import subprocess

from commands import TOP
from private_daemon import DEFAULT_BUILD


def help_of(*command):
    return subprocess.check_output([DEFAULT_BUILD / "tkctl", *command, "--help"], text=True)


def defaults_in_help():
    for command in re.findall(r"^  ([a-z]+) ", help_of(), re.MULTILINE):
        yield from re.findall(
            r"^ +(?:-., )?(--\S+) .*\(default: (.*)\)$", help_of(command), re.MULTILINE
        )


def defaults_in_manual():
    page = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", (TOP / "docs/tkctl.md").read_text())
    for table in re.findall(r"\| Default \|\n((?:\|.*\n)+)", page.replace("`", "")):
        yield from re.findall(r"^\| (--\S+) .* \| ([^|\n]+) \|$", table, re.MULTILINE)


def test_the_manual_and_the_help_agree_on_every_default():
    helped = {(option, default.lower()) for option, default in defaults_in_help()}
    assert ("--fit", "crop") in helped
    assert {(option, default.lower()) for option, default in defaults_in_manual()} == helped
