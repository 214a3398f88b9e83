"""The manual: its links lead somewhere, and its options are those of -help."""

import re
from itertools import zip_longest
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "tests/README.md"])
HEADER = (ROOT / "plugin/petscsheaf.h").read_text()


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))) if "://" not in link]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{name}-{names[:k].count(name)}" if name in names[:k] else name for k, name in enumerate(names)}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_check_of_links(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Sheaf's `own`\n```\n# code\n```\n[a](#sheafs-own) [b](page.md#code) [c](gone.md) `x[i](j)`")
    assert [leads_somewhere(page, link) for link in links(page)] == [True, False, False]


def test_the_page_on_choosing_has_every_option_file():
    assert set(links(ROOT / "docs/choosing.md")) >= {f"../configs/{path.name}" for path in ROOT.glob("configs/*.opts")}


def test_the_headers_that_the_manual_names_exist():
    named = {name for page in PAGES for name in re.findall(r"`((?:kernels|mpi|solvers)/[\w/]+\.hpp)`", prose(page))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def value(text):
    return float(text) if re.fullmatch(r"[\d.]+", text) else {"TRUE": "on", "FALSE": "off"}.get(text, text)


def documented_options():
    """Each option's choices, default and C call. Defaults in words begin with a capital, and become None."""
    rows = re.findall(r"^\| `(-\w+) ?(\S*)` \| (.*?) \| .* \| (?:`(\w+)` )?\|$", prose(ROOT / "docs/options.md"), re.M)
    return {
        name: (
            choices.split(r"\|") if "|" in choices else [],
            None if text[0].isupper() else value(text.strip("`")),
            call,
        )
        for name, choices, text, call in rows
    }


def test_the_options_are_those_of_help(build, run):
    kinds = [re.findall(rf'#define {kind}SHEAF\w+ "(\w+)"', HEADER) for kind in ("KSP", "PC")]
    shown = {}
    for method, preconditioner in zip_longest(*kinds):
        options = ["-ksp_type", method or "cg", "-pc_type", preconditioner or "none", "-side", 3]
        output = run(build / "bin/sheaf-multigrid-example", "-dll_append", build / "lib/libsheaf.so", "-help", *options)
        for name, default, rest, call in re.findall(
            r"^ +(-\w*sheaf\w*|-ksp_gmres_restart):? <(?:now )?(\S*) : [^>]*>(.*)\((\w+)\)$",
            output.stdout,
            re.MULTILINE,
        ):
            shown[name] = rest.partition("(choose one of)")[2].split(), value(default), call.removeprefix("None")
        assert set(re.findall(r"^ +(-\w*sheaf\w*)", output.stdout, re.MULTILINE)) <= set(shown)

    documented = documented_options()
    assert sorted(documented) == sorted(shown)
    for name, (choices, default, call) in shown.items():
        assert documented[name] in [(choices, default, call), (choices, None, call)], name
