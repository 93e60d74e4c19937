"""The list of references is whole, and is written so that BibTeX reads it."""

import re
import tomllib
from pathlib import Path

import pytest

from bidsapp.recipes.schema import load_recipe
from bidsapp.report.references import REFERENCES, bibtex_of, cited_in, with_doi
from bidsapp.settings import RECIPES

ROOT = Path(__file__).parents[2]


def test_every_entry_is_whole_and_has_its_own_key():
    entries = tomllib.loads((ROOT / "bidsapp/report/references.toml").read_text(encoding="utf-8"))["references"]
    assert len(entries) == len(REFERENCES)
    for work in REFERENCES.values():
        assert all(re.fullmatch(r".+ [A-Z]{1,3}|others", author) for author in work.authors), work.key
        assert not work.doi or re.fullmatch(r"10\.\d{4,5}/\S+", work.doi), work.key
        assert work.kind != "article" or (work.venue and work.volume and (work.doi or work.url)), work.key


def test_every_citation_in_the_code_and_the_manual_has_an_entry():
    paths = [*ROOT.glob("bidsapp/**/*.py"), *ROOT.glob("bidsapp/recipes/*.toml"), *ROOT.glob("docs/**/*.md")]
    text = " ".join(path.read_text(encoding="utf-8") for path in paths)
    cited = set(re.findall(r"([A-Z][A-Za-z-]+) et al\. \(?(\d{4})", text))
    cited |= set(re.findall(r'(?:[("]|; )([A-Z][a-z][A-Za-z-]*) ((?:19|20)\d\d)[)";]', text))
    assert len(cited) > 30
    known = {(work.authors[0].split()[-2], str(work.year)) for work in REFERENCES.values()}
    assert cited - known == set()


@pytest.mark.parametrize("name", RECIPES[1:])
def test_a_built_in_recipe_names_its_paper(name):
    assert with_doi(load_recipe(name).reference).key.replace(" ", "").lower() == name


def test_only_whole_keys_are_citations():
    keys = [work.key for work in cited_in("(Zou 2008; de Lange 2020), McCole 2017 and Cox 19720")]
    assert keys == ["de Lange 2020", "Zou 2008"]


def test_an_entry_as_text_and_as_bibtex():
    assert str(REFERENCES["Esteban 2019"]) == (
        "Esteban O, Markiewicz CJ, Blair RW and others (2019). fMRIPrep: a robust preprocessing pipeline for "
        "functional MRI. Nature Methods 16:111-116. doi:10.1038/s41592-018-0235-4"
    )
    bibliography = bibtex_of(REFERENCES.values())
    assert bibliography.isascii()
    for expected in (
        "@article{VanCalster2019,\n  author = {Van Calster, B. and McLernon, D. J. and van Smeden, M. and",
        r"G{\"o}rgen, K. and D{\"a}hne, S. and Haynes, J. D. and Blankertz, B. and Bie{\ss}mann, F.}",
        "title = {{fMRIPrep:} a robust preprocessing pipeline for functional {MRI}}",
        r"journal = {Journal of Business \& Economic Statistics}",
        "booktitle = {Advances in Large Margin Classifiers},\n  year = {1999},\n  pages = {61--74}",
        "18:17/18<2529::AID-SIM274>3.0.CO;2-5}",
    ):
        assert expected in bibliography


def test_a_users_text_cannot_break_the_file():
    note = r"note = {M{\"u}ller \& Co{\textbraceright}, 5\% of a\_b {\textbackslash}input},"
    assert note in bibtex_of([r"Müller & Co}, 5% of a_b \input"])
