"""The parts of the manual that repeat the code."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

from private_daemon import DEFAULT_BUILD

TOP = Path(__file__).parents[2]


def test_the_manual_lists_every_op(client):
    names = sorted(client.info()["ops"], key=lambda name: ("." in name, name[0].islower(), name))
    listing = textwrap.fill(" ".join(names), 100)
    page = (TOP / "docs/ops.md").read_text()
    assert f"```\n{listing}\n```" in page, f"docs/ops.md should list:\n{listing}"


def test_the_readme_shows_the_example_that_the_tests_run():
    assert (TOP / "client/examples/cumsum.c").read_text() in (TOP / "README.md").read_text()


def test_the_manual_has_each_default_of_the_daemons_help():
    shown = subprocess.check_output([DEFAULT_BUILD / "tkd", "--help"], text=True)
    defaults = re.findall(
        r"^  --(\S+) .*\((?:.*up to )?([1-9]\d*)([MGs]?)[,)]", shown, re.MULTILINE
    )
    assert len(defaults) >= 8
    pages = "\n\n".join(
        (TOP / f"docs/{name}.md").read_text() for name in ("operations", "scheduling", "protocol")
    )
    passages = re.split(r"\n\n|\n(?=\|)", pages)  # paragraphs, and rows of tables
    for flag, number, unit in defaults:
        figure = f"{int(number):,}" + {"M": " MiB", "G": " GiB", "s": " s", "": ""}[unit]
        limit = rf"\| `{flag.replace('-', '_')}(_bytes)?`"  # its row among the protocol's limits
        rows = [passage for passage in passages if re.match(limit, passage)]
        stated = re.compile(rf"(?<![\d,.]){figure}\b")
        assert all(map(stated.search, rows)), f"{rows} should say {figure}"
        mentions = rows + [passage for passage in passages if f"`--{flag}" in passage]
        assert any(map(stated.search, mentions)), f"the manual should give --{flag} as {figure}"


def test_the_architectures_example_is_what_tkplan_prints(tmp_path):
    model = tmp_path / "small.onnx"
    subprocess.run([sys.executable, TOP / "docs/small_model.py", model], check=True)
    command = [DEFAULT_BUILD / "tkplan", "--family", "amd", "--shaders", tmp_path, model]
    shown = subprocess.check_output(command, text=True)
    for shader in re.findall(r"\w+-[0-9a-f]{16}", shown):
        assert "void compute()" in (tmp_path / f"{shader}.comp").read_text()
    page = (TOP / "docs/architecture.md").read_text()
    stages = re.split(r"(?m)^(?=Fused|Regions)", re.sub(r"-[0-9a-f]{16}", "", shown))
    assert len(stages) == 3
    for stage in stages:
        assert f"```\n{stage}```" in page, f"docs/architecture.md should show:\n{stage}"
