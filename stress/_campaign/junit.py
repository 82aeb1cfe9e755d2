"""A report as JUnit XML: a suite for each campaign, and a case for each group of incidents."""

import xml.etree.ElementTree as ET
from collections.abc import Mapping

from repro._support import counted
from stress._campaign import text
from stress._campaign.output import printable
from stress._campaign.results import VERSION, Report, Tally


def to_junit(report: Report) -> str:
    root = ET.Element("testsuites", name="taskgroup-stress")
    for tally in report.campaigns:
        _add_suite(root, report, tally)
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.set("failures", str(len(element.findall(".//failure"))))
        element.set("errors", str(len(element.findall(".//error"))))
        element.set("skipped", str(len(element.findall(".//skipped"))))
    ET.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ET.tostring(root, encoding="unicode")}\n'


def _add_suite(root: ET.Element, report: Report, tally: Tally) -> None:
    suite = _add(root, "testsuite", {"name": tally.title, "time": tally.seconds})
    properties = _add(suite, "properties", {})
    facts = {"version": VERSION, "seed": report.seed, "python": report.python, **tally.settings}
    facts |= {"runs": tally.runs, "hangs": tally.hangs, "failures": tally.failures}
    for name, value in facts.items():
        if value is not None:
            _add(properties, "property", {"name": name, "value": value})

    def case(name: str) -> ET.Element:
        return _add(suite, "testcase", {"classname": "taskgroup-stress", "name": name})

    # Names hold no counts or seeds, so that a CI server can follow a case from build to build.
    for group in tally.groups:
        failed = case(f"{tally.title}: {group.kind} [{group.signature}]")
        about = {"type": group.kind, "message": text.headline(group)}
        _add(failed, "failure", about, text.details(group))
        if group.output:
            _add(failed, "system-out", {}, group.output)
    cut_short = report.stopped not in (None, "hang") and tally.runs != report.planned
    if cut_short or not tally.groups:
        whole = case(tally.title)
        whole.set("time", str(tally.seconds))
        if cut_short:  # Never shown as a pass.
            message = report.error or f"stopped by {report.stopped}"
            _add(whole, "error" if report.error else "skipped", {"message": message})
    summary = f"{counted(tally.runs, 'run')}, {text.counts(tally)}."
    _add(suite, "system-out", {}, f"{summary} {text.rate_sentence(tally)}")


def _add(
    parent: ET.Element, tag: str, attributes: Mapping[str, object], content: str = ""
) -> ET.Element:
    safe = {name: printable(str(value)) for name, value in attributes.items()}
    element = ET.SubElement(parent, tag, safe)
    element.text = printable(content)
    return element
