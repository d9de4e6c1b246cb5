"""MkDocs hooks. The README is the site's first page and gives its menu, and the commands' help is a page."""

import argparse
import os
import re
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from mmskel.cli.arguments import build_parser

ROOT = Path(__file__).parents[1]


def on_config(config: MkDocsConfig) -> None:
    """The menu is the README's table of pages, so a page that the README lacks fails the strict build."""
    config.nav = [{"Overview": "index.md"}]
    for section, title, path in re.findall(
        r"(?m)^\| (?:\*\*(.+)\*\*|\[(.+?)\]\((.+?)\))", _read_root_page("README.md")
    ):
        if section:
            config.nav.append({section: (pages := [])})
        else:
            pages += [{"Commands": "commands.md"}, {"Python API": path}] if path.endswith("api.md") else [{title: path}]


def on_files(files: Files, config: MkDocsConfig) -> None:
    os.environ["COLUMNS"] = "100"  # argparse wraps its help to this width
    commands = "\n".join(["# Commands\n", *_format_help(build_parser())])
    pages = {
        "index.md": _read_root_page("README.md"),
        "CHANGELOG.md": _read_root_page("CHANGELOG.md"),
        "commands.md": commands,
    }
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """A link to a file of the repository outside the site keeps only its text."""
    site = ROOT / "docs"

    def rewrite_link(link: re.Match[str]) -> str:
        target = (site / page.file.src_uri).parent.joinpath(link[2]).resolve()
        return link[1] if target.exists() and not target.is_relative_to(site) else link[0]

    return re.sub(r"\[([^]]+)\]\(([^)#]+)\)", rewrite_link, markdown)


def _read_root_page(name: str) -> str:
    """A page at the top of the repository, with its links as seen from ``docs``."""
    return re.sub(r'(\]\(|src=")docs/', r"\1", (ROOT / name).read_text("utf-8")).replace("(LICENSE)", "(../LICENSE)")


def _format_help(parser: argparse.ArgumentParser) -> Iterator[str]:
    yield f"## {parser.prog}\n\n```text\n{parser.format_help()}```\n"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from _format_help(command)
