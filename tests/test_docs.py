"""The documentation says what the program does."""

import re
import runpy
import shlex
from pathlib import Path

import click
import pytest

from dshslim.cli.main import cli
from tests.command import run

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "fixtures/README.md"])


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def test_the_command_reference_is_the_help():
    reference = runpy.run_path(str(ROOT / "scripts/command_reference.py"))["reference"]
    assert read("docs/commands.md") == reference(), "run scripts/command_reference.py"


def test_the_api_examples_run(home, monkeypatch):
    monkeypatch.chdir(home.parent)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", read("docs/api.md"), re.DOTALL):
        exec(example, names)
    assert names["slimmed"].preview.after.tokens <= 12_000


@pytest.mark.parametrize("page", ["README.md", "README.zh-CN.md"])
def test_the_readme_commands_run(page, home, monkeypatch):
    monkeypatch.chdir(home.parent)
    monkeypatch.setenv("DSH_HOME", str(home))
    lines = re.findall(r"^dshslim ([^#\n]+)", read(page), re.MULTILINE)
    assert len(lines) > 5
    for line in lines:
        words = shlex.split(line.replace("SESSION", "chat-bot"))
        run(*words, *["--yes"] * (words[0] in ("slim", "rollback")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_options_exist(page):
    text = read(page)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    context = click.Context(cli)
    for name, rest in re.findall(r"(?:^|`)dshslim ([a-z-]+) ([^`\n#|]*)", text, re.MULTILINE):
        if command := cli.get_command(context, name):
            commands = [command, *getattr(command, "commands", {}).values()]
            known = {
                option for each in commands for param in each.params for option in (*param.opts, *param.secondary_opts)
            }
            assert set(re.findall(r"(?<!\S)--[a-z][a-z-]*[a-z]\b(?!-)", rest)) <= known | {"--help"}, f"{name} {rest}"


def test_the_readme_lists_every_page():
    for readme in ("README.md", "README.zh-CN.md"):
        assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in read(readme)] == []


@pytest.mark.parametrize(
    ("typed", "expected"), [("dshslim ro", "plain,rollback"), ("dshslim slim --max-t", "plain,--max-tokens")]
)
def test_shell_completion(typed, expected):
    env = {"_DSHSLIM_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert run(env=env).stdout.split() == [expected]
