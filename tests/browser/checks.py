"""What must hold for every page. Each check takes an open page, and yields the faults that it finds."""

import io
import unicodedata
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pypdf import PdfReader

WIDTHS = (390, 1280)
# A cell's text may stand elsewhere on the page too. So each last column also gets a mark of its own at its right
# edge, which takes no room.
MARK_LAST_COLUMNS = """() => [...document.querySelectorAll("table")].map((table, number) => {
    const cells = [table.rows[0], table.rows[table.rows.length - 1]].map((row) => row.lastElementChild);
    const texts = cells.map((cell) => cell.textContent);
    const mark = document.createElement("span");
    mark.textContent = `[end${number}]`;
    mark.style = "position: absolute; right: 3px; bottom: 0; font-size: 3px; white-space: nowrap";
    cells[1].style.position = "relative";
    cells[1].append(mark);
    return [...texts, mark.textContent];
})"""


@contextmanager
def opened(browser, path, *, has_javascript=True):
    """The page, whose `requests_made` are all that it asked for. None of those leaves the browser."""
    with browser.new_context(java_script_enabled=has_javascript) as context:
        context.route(lambda url: not url.startswith("file:"), lambda route: route.abort())
        page = context.new_page()
        page.requests_made, page.errors = [], []
        page.on("request", lambda request: page.requests_made.append(request.url))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.goto(path.as_uri())
        yield page


def broken_links(page):
    anchors = page.eval_on_selector_all("[id]", "elements => elements.map((element) => element.id)")
    yield from (f"two elements are #{anchor}" for anchor in set(anchors) if anchors.count(anchor) > 1)
    # The href of a link within an SVG picture is an object, so its attribute is read.
    resolved = "links => links.map((link) => new URL(link.getAttribute('href'), document.baseURI).href)"
    for address in set(page.eval_on_selector_all("a", resolved)):
        url = urlsplit(address)
        path, anchor = Path(unquote(url.path)), unquote(url.fragment)
        if url.scheme == "https":  # a reference's DOI
            continue
        if not path.is_file() or (anchor and f'id="{anchor}"' not in path.read_text()):
            yield f"broken link to {address}"
    unread = "images => images.filter((image) => !image.naturalWidth).map((image) => image.alt)"
    yield from (f"broken image: {caption}" for caption in page.eval_on_selector_all("img", unread))


def requests(page):
    yield from (f"request for {url}" for url in page.requests_made if url != page.url and not url.startswith("data:"))


def script_errors(page):
    yield from page.errors


def sideways_scroll(page):
    folds = page.query_selector_all("details:not([open])")
    for state in ("unfolded", "folded"):
        page.evaluate("([folds, open]) => folds.forEach((fold) => fold.open = open)", [folds, state == "unfolded"])
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 800})
            if page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth"):
                yield f"scrolls sideways at {width} pixels, {state}"


def unfold(page):
    page.eval_on_selector_all("details", "folds => folds.forEach((fold) => fold.open = true)")


def printed_sheets(page):
    """The `squeezed` text of each sheet of A4."""
    return [squeezed(sheet.extract_text()) for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]


def losses_in_print(page):
    """It changes the page, so it comes last."""
    unfold(page)
    last_columns = page.evaluate(MARK_LAST_COLUMNS)
    pdf = page.pdf(format="A4")

    printed = squeezed("".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(pdf)).pages))
    for texts in last_columns:
        if not all(squeezed(text) in printed for text in texts):
            yield f"the last column is not printed: {texts}"


def squeezed(text):
    """Without line breaks and ligatures."""
    return "".join(unicodedata.normalize("NFKC", text).split())


CHECKS = (broken_links, requests, script_errors, sideways_scroll, losses_in_print)


def faults_of(browser, path, *, has_javascript):
    with opened(browser, path, has_javascript=has_javascript) as page:
        return [f"{path.name}: {fault}" for check in CHECKS for fault in check(page)]
