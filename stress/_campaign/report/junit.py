"""A report as JUnit XML: a suite for each campaign, and a case for each group of incidents."""

import xml.etree.ElementTree as ET
from collections.abc import Mapping

from repro._support import counted, printable
from stress._campaign.report import text
from stress._campaign.results import VERSION, CampaignReport, CampaignResult


def to_junit(report: CampaignReport) -> str:
    root = ET.Element("testsuites", name="taskgroup-stress")
    for campaign in report.campaigns:
        _add_suite(root, report, campaign)
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.set("failures", str(len(element.findall(".//failure"))))
        element.set("errors", str(len(element.findall(".//error"))))
    for suite in root:  # The schema has no such attribute for the root.
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    ET.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ET.tostring(root, encoding="unicode")}\n'


def _add_suite(root: ET.Element, report: CampaignReport, campaign: CampaignResult) -> None:
    suite = _add(root, "testsuite", {"name": campaign.title, "time": campaign.seconds})
    properties = _add(suite, "properties", {})
    facts = {"version": VERSION, "seed": report.seed, "python": report.python, **campaign.settings}
    facts |= {"runs": campaign.runs, "hangs": campaign.hangs, "failures": campaign.failures}
    for name, value in facts.items():
        if value is not None:
            _add(properties, "property", {"name": name, "value": value})

    def case(name: str) -> ET.Element:
        return _add(suite, "testcase", {"classname": "taskgroup-stress", "name": name})

    # Names hold no counts or seeds, so that a CI server can follow a case from build to build.
    for group in campaign.groups:
        failed = case(f"{campaign.title}: {group.kind} [{group.signature}]")
        about = {"type": group.kind, "message": text.headline(group)}
        _add(failed, "failure", about, text.details(group))
        if group.output:
            _add(failed, "system-out", {}, group.output)
    cut_short = report.stopped not in (None, "hang") and campaign.runs != report.planned
    if cut_short or not campaign.groups:
        whole = case(campaign.title)
        whole.set("time", str(campaign.seconds))
        if cut_short:  # Never shown as a pass.
            message = report.error or f"stopped by {report.stopped}"
            _add(whole, "error" if report.error else "skipped", {"message": message})
    summary = f"{counted(campaign.runs, 'run')}, {text.counts(campaign)}."
    _add(suite, "system-out", {}, f"{summary} {text.rate_sentence(campaign)}")


def _add(
    parent: ET.Element, tag: str, attributes: Mapping[str, object], content: str = ""
) -> ET.Element:
    safe = {name: printable(str(value)) for name, value in attributes.items()}
    element = ET.SubElement(parent, tag, safe)
    element.text = printable(content, keep="\t\n")
    return element
