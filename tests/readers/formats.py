"""Reads each report in a folder with a library made for its format, and prints what it saw."""

import csv
import json
import sys
from html.parser import HTMLParser
from pathlib import Path

import cmarkgfm
from cmarkgfm.cmark import Options
from hdrh.histogram import HdrHistogram
from junitparser import JUnitXml
from prometheus_client.parser import text_string_to_metric_families


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)

    def seen(self):
        return {"tags": sorted(self.tags), "text": "".join(self.texts)}


def junit(path):
    return [
        {
            "id": [suite.name, case.classname, case.name],
            "passed": case.is_passed,
            "flaky": len(case._elem.findall("flakyFailure")),
            "text": " ".join(f"{result.message} {result.text}" for result in case.result),
        }
        for suite in JUnitXml.fromfile(str(path))
        for case in suite
    ]


def hdr(text):
    totals = {}
    for line in text.splitlines():
        if line.startswith("Tag="):
            tag, _start, _length, _max, encoded = line[4:].split(",")
            total = totals.setdefault(tag, HdrHistogram(1, 10**10, 3))
            for item in HdrHistogram.decode(encoded).get_recorded_iterator():
                total.record_value(item.value_iterated_to, item.count_at_value_iterated_to)
    return {
        tag: {"count": total.get_total_count(), "max": total.get_max_value()}
        for tag, total in totals.items()
    }


def prometheus(text):
    return [
        {"name": one.name, "labels": one.labels, "value": one.value, "at": one.timestamp}
        for family in text_string_to_metric_families(text)
        for one in family.samples
    ]


folder = Path(sys.argv[1])
text = {path.name: path.read_text() for path in folder.iterdir()}
# Unsafe mode lets raw HTML through, so that any which escaped from code would show.
markdown = cmarkgfm.github_flavored_markdown_to_html(text["markdown"], Options.CMARK_OPT_UNSAFE)
seen = {
    "junit": junit(folder / "junit"),
    "markdown": Page(markdown).seen(),
    "html": Page(text["html"]).seen(),
    "csv": list(csv.reader(text["csv"].splitlines())),
    "hdr": hdr(text["hdr"]),
    "prometheus": prometheus(text["prometheus"]),
    "trace": json.loads(text["trace"])["traceEvents"],
}
print(json.dumps(seen))
