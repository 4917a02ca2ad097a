"""The manual's site is complete and self-contained, and a broken link fails its build."""

import re
import tomllib
from zipfile import ZipFile

import pytest

from builder.manual import build_manual, collect_manual_sources, render_site
from builder.workspace import BuildError
from lab import api, testing


@pytest.fixture(scope="module")
def pages():
    with ZipFile(build_manual()["manual.zip"]) as archive:
        names = [name for name in archive.namelist() if name.endswith(".html")]
        return {name: archive.read(name).decode() for name in names}


def test_navigation_lists_every_page():
    sources = collect_manual_sources()
    sections = tomllib.loads(sources["zensical.toml"].decode())["project"]["nav"]
    listed = [f"docs/{name}" for section in sections for name in next(iter(section.values()))]
    assert sorted(listed) == sorted(name for name in sources if name.endswith(".md"))


@pytest.mark.parametrize(("page", "module"), [("api.html", api), ("api-testing.html", testing)])
def test_api_reference_lists_every_public_name(pages, page, module):
    assert set(module.__all__) <= set(re.findall(rf'id="{module.__name__}\.(\w+)"', pages[page]))


def test_pages_have_no_inline_script_or_external_resource(pages):
    for name, html in pages.items():
        assert not re.findall(r'<script>|(?:src|<link[^>]* href)="(?:https?:)?//', html), name


@pytest.mark.parametrize("target", ["missing.md", "index.md#missing"])
def test_broken_link_fails_build(tmp_path, target):
    config = re.sub(rb"(?ms)^nav = .*?^]", b"", collect_manual_sources()["zensical.toml"])
    sources = {"zensical.toml": config, "docs/index.md": f"# Index\n\n[Link]({target})\n".encode()}
    with pytest.raises(BuildError, match=r"(page|anchor) does not exist"):
        render_site(sources, tmp_path)
