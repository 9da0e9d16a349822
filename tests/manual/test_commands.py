"""docs/commands.md has exactly the commands and options of the command line."""

import re

import pytest
import typer.main

from dimfuse._cli.app import _app
from support.manual import PAGES, read, rows, section

PAGE = read("commands.md")
COMMANDS = typer.main.get_command(_app()).commands
ROWS = {row[0].strip("`").split()[1]: row for row in rows(section(PAGE, "Commands"))}


def flags_in(text):
    return {*re.findall(r"(?<![\w-])(?:--[a-z][a-z-]*|-[a-z]\b)", text)}


def options_of(command):
    return [option for option in COMMANDS[command].params if option.opts[0].startswith("-")]


def test_every_command_is_listed():
    assert ROWS.keys() == COMMANDS.keys()


@pytest.mark.parametrize("command", ROWS)
def test_a_row_has_the_options_of_its_command(command):
    synopsis, _, further = ROWS[command]
    assert flags_in(synopsis) == {x.opts[0] for x in options_of(command) if x.required}
    assert flags_in(further) == {x.opts[0] for x in options_of(command) if not x.required}


@pytest.mark.parametrize("command", ROWS)
def test_each_option_is_explained_here_or_on_the_page_of_its_command(command):
    explained = flags_in(" ".join(row[0] for row in rows(section(PAGE, "Options"))))
    for page in re.findall(r"\]\(([\w-]+\.md)", ROWS[command][1]):
        explained |= flags_in(read(page))
    assert not {x.opts[0] for x in options_of(command)} - explained


def test_no_page_gives_a_command_an_option_that_it_lacks():
    use = re.compile(rf"\bdimfuse ({'|'.join(COMMANDS)})\b([^`\n&#]*)")
    wrong = [
        f"{page.name}: {command} {flag}"
        for page in PAGES
        for command, rest in use.findall(page.read_text(encoding="utf-8"))
        for flag in flags_in(rest) - {"--help", *(flag for x in options_of(command) for flag in x.opts)}
    ]
    assert not wrong
