"""Ways to assert on what a text is about, whatever its words. Those are tested in report/test_wording.py."""

import base64
import re
from html import unescape


def text_of(page):
    """What a reader sees of a page."""
    return " ".join(unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S)).split())


def sentences_of(text):
    """Those of a page, a log or Markdown. A line, a paragraph and a table's row each end one."""
    if "</" in text:
        text = "\n".join(map(text_of, re.split(r"</(?:p|li|tr|h\d|caption|figcaption)>", text)))
    return re.split(r"(?<=\.) +(?=[A-Z])|\n", text)


def naming(texts, *tokens):
    """Return the notes, or the sentences of one text, that hold every token whole."""
    patterns = [rf"(?<!\w)(?<!\d\.){re.escape(str(token))}(?!\w|\.\d)" for token in tokens]
    texts = sentences_of(texts) if isinstance(texts, str) else texts
    return [text for text in texts if all(re.search(pattern, text) for pattern in patterns)]


def read_in(page):
    """The sentences and cells of a page outside its code and its references, and the labels of its figures."""
    figures = [base64.b64decode(svg).decode() for svg in re.findall(r'svg\+xml;base64,([^"]+)', page)]
    labels = [unescape(label) for svg in figures for label in re.findall(r"<text[^>]*>([^<]+)", svg)]
    page = re.sub(r"<(script|style|code)\b.*?</\1>|<summary>References.*?</ul>", " ", page, flags=re.S)
    return [*sentences_of(page.replace("</td>", "</p>")), *labels]


def of_class(kind, findings):
    return [finding for finding in findings if isinstance(finding, kind)]
