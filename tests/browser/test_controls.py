"""Sorting, the contents, folds and print; and that each check of a page can fail."""

import socket

import pytest

import bidsapp
from bidsapp.report.pages import Section, Table, _environment
from tests.browser.checks import (
    broken_links,
    faults_of,
    losses_in_print,
    opened,
    printed_sheets,
    requests,
    script_errors,
    sideways_scroll,
    squeezed,
    unfold,
)
from tests.studies import people_frame

pytestmark = pytest.mark.xdist_group("controls")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    dataset = bidsapp.Dataset.from_frame(people_frame())
    return bidsapp.evaluate(dataset, permutations=0, repeats=1, folds=2, n_cpus=1).write(tmp_path_factory.mktemp("out"))


@pytest.fixture
def own_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


FAULTS = {
    "broken link to file": (broken_links, '<a href="sub-nobody.html">x</a>'),
    "#nowhere": (broken_links, '<a href="#nowhere">x</a>'),
    "broken image": (broken_links, '<img src="data:image/svg+xml,no">'),
    "request for http": (requests, '<img src="ADDRESS/x.png">'),
    "nothing is not defined": (script_errors, "<script>nothing()</script>"),
    "at 390 pixels, folded": (sideways_scroll, "<style>.scroll { overflow: visible; }</style>"),
    "at 1280 pixels, unfolded": (sideways_scroll, '<details><div style="width: 1300px">x</div></details>'),
    "printed: ['Training": (losses_in_print, "<style>.scroll { overflow: auto; width: 300px; }</style>"),
    "printed: ['Holds": (losses_in_print, "<style>.fold::details-content { content-visibility: hidden; }</style>"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(browser, report, own_address, fault):
    check, planted = FAULTS[fault]
    spoilt = report.with_name("spoilt.html")
    spoilt.write_text(report.read_text().replace("<footer>", planted.replace("ADDRESS", own_address) + "<footer>"))
    with opened(browser, spoilt, has_javascript=check is script_errors) as page:
        assert any(fault in found for found in check(page))


def test_without_them_nothing_is_found(browser, report):
    assert faults_of(browser, report, has_javascript=False) == []


@pytest.mark.parametrize("width", [390, 1280])
def test_the_contents_stay_in_reach(browser, report, width):
    with opened(browser, report, has_javascript=False) as page:
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"{report.as_uri()}#methods")
        assert page.evaluate("scrollY") > 1500
        assert 0 <= page.locator("nav a").first.bounding_box()["y"] < 100


def test_a_link_opens_what_is_folded(browser, tmp_path):
    path = tmp_path / "page.html"
    folds = '<details id="outer"><summary>a</summary><details id="inner"><summary>b</summary>Found</details></details>'
    path.write_text(page_of("").replace("<footer>", f'<a href="#inner">Link</a>{folds}<footer>'))
    with opened(browser, path) as page:
        found = page.locator("#outer[open] > #inner[open]")
        assert not found.count()
        for _ in range(2):  # the second time, the address stays the same
            page.get_by_text("Link").click()
            assert found.count()
            page.eval_on_selector_all("details", "folds => folds.forEach((fold) => fold.open = false)")
        page.goto("about:blank")
        page.goto(f"{path.as_uri()}#inner")
        assert found.count()


@pytest.mark.parametrize("has_javascript", [True, False])
def test_a_fold_is_printed_as_it_stands_with_headers_on_every_sheet(browser, tmp_path, has_javascript):
    path = tmp_path / "page.html"
    path.write_text(page_of(Table("Ranks", ["Person", "Value"], [["x", 1]] * 150, is_folded=True, is_sortable=True)))
    with opened(browser, path, has_javascript=has_javascript) as page:
        (sheet,) = printed_sheets(page)
        assert squeezed("Ranks (folded") in sheet
        assert "Person" not in sheet
        unfold(page)
        sheets = printed_sheets(page)
        assert len(sheets) > 2
        assert all("PersonValue" in sheet and "folded" not in sheet for sheet in sheets)


@pytest.mark.parametrize(
    "ascending",
    [
        ["-0.50", "-0.05", "+0.20", "9", "10.5", "1,200"],
        ["< 0.001", "0.001", "0.020", "0.100"],
        ["+2e-05", "+0.001", ("0.25", "9 to 10"), ("0.3", "0 to 1")],
        ["5%", "40%", "100%"],
        ["sub-2", "sub-10", "sub-A"],
    ],
)
def test_sorting(browser, tmp_path, ascending):
    shuffled = [*ascending[1::2], "n/a", *ascending[::2]]
    table = Table(
        "", ["Position", "Value"], [[[*ascending, "n/a"].index(cell), cell] for cell in shuffled], is_sortable=True
    )
    path = tmp_path / "page.html"
    path.write_text(page_of(table))
    positions = list(map(str, range(len(shuffled))))
    with opened(browser, path) as page:
        for expected in (positions, [*positions[-2::-1], positions[-1]]):
            page.get_by_role("button", name="Value").click()
            assert page.locator("td:first-child").all_inner_texts() == expected


def test_a_table_of_many_columns_and_long_words_fits(browser, tmp_path):
    row = ["x" * 150, "/a/long/path" * 12, *[("0.85", "0.75 to 0.95")] * 16]
    path = tmp_path / "page.html"
    path.write_text(page_of(Table("y" * 150, ["z" * 80, *["Sensitivity"] * 17], [row] * 50, is_folded=True)))
    assert faults_of(browser, path, has_javascript=False) == []


def page_of(table):
    body = "{% block body %}{{ items(section) }}{% endblock %}"
    template = _environment().from_string('{% extends "base.html" %}{% from "items.html" import items %}' + body)
    return template.render(title="", version="", section=Section("", [table]))
