"""Every kind of page of four studies, in a browser and in print."""

import pytest

from bidsapp.demo.simulation import simulate_study
from bidsapp.settings import Resources
from tests.browser.checks import faults_of, opened, printed_sheets, requests, script_errors
from tests.studies import COARSE, QUICK, alzlearn

# To check a further analysis, add its name and its options here. {group} is the folder of the earlier ones.
ANALYSES = {
    "simulated": {
        "auto": "--contrast AD:CN MCI:CN",
        "khatri2020": "--recipe khatri2020 --contrast AD:CN --features thickness csf apoe mmse",
        "nguyen2019": "--recipe nguyen2019 --contrast AD:CN --features alff dc",
        "mousa2022": "--recipe mousa2022 --contrast AD:MCI:CN",
    },
    "oasis1": {
        "auto": "--contrast AD:CN --include age>=60 --permutations 19",
        "age": "--predict age --features subcortical",
        "volumes": "--contrast AD:CN --include age>=65 --features subcortical",
        "comparison": "--compare auto volumes age",
    },
    "paquid": {"auto": "--time-to dementia --follow-up years --features tests --horizon 10 --subgroups mmse"},
    "abide": {
        "auto": "--contrast ASD:control --include site!=NYU",
        "applied": "--apply-model {group}/auto/contrast-ASDvscontrol_model --include site=NYU",
    },
}


# One worker takes all tests of a study.
@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ANALYSES])
def output(request, tmp_path_factory):
    output = tmp_path_factory.mktemp(request.param)
    if request.param == "simulated":
        study = tmp_path_factory.mktemp("demo") / "study"
        simulate_study(study, 24, 0, Resources(1), voxel_size=COARSE)
    else:
        study = request.getfixturevalue("data") / request.param
    assert alzlearn(study, output, "participant", "--voxel-size", COARSE) == 0
    for name, text in ANALYSES[request.param].items():
        options = [word.format(group=output / "group") for word in text.split()]
        quick = () if {"--apply-model", "--compare"} & set(options) else (*QUICK, "--folds", 2)
        assert alzlearn(study, output, "group", "--name", name, *quick, *options) == 0
    return output


@pytest.mark.parametrize("has_javascript", [True, False], ids=["with JavaScript", "without"])
def test_every_kind_of_page(browser, output, has_javascript):
    people = sorted(output.glob("sub-*.html"), key=lambda path: (path.stat().st_size, path.name))
    others = sorted(set(output.glob("*.html")).difference(people))
    assert output / "group_auto.html" in others
    # The smallest of the people's pages tends to be that of someone who was left out.
    pages = [*others, *people[:1], *people[-1:]]
    assert [fault for path in pages for fault in faults_of(browser, path, has_javascript=has_javascript)] == []


def test_print_is_short(browser, output):
    with opened(browser, output / "group_auto.html") as page:
        assert len(printed_sheets(page)) <= 15


def test_viewers_work_offline_and_are_not_printed(browser, output):
    for report in output.glob("group_*.html"):
        with opened(browser, report) as page:
            links = page.eval_on_selector_all(".viewers a", "links => links.map((link) => link.href)")
            page.emulate_media(media="print")
            assert not page.locator(".viewers:visible").count()
        viewers = sorted(output.glob(f"group/{report.stem.removeprefix('group_')}/figures/*_viewer.html"))
        assert sorted(links) == [path.as_uri() for path in viewers]
        assert viewers or report.name != "group_nguyen2019.html"
        for path in viewers[:1]:
            with opened(browser, path) as page:
                canvas = page.locator("canvas")
                before = canvas.screenshot()
                canvas.click()
                assert canvas.screenshot() != before
                assert [*requests(page), *script_errors(page)] == []
