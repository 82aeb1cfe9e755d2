"""JSON, JUnit XML and live progress."""

import io
import json
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from repro._support.errors import InputError
from stress._campaign import EvidenceFolder, load_report
from stress._campaign.report import files, live, text
from stress._campaign.report.junit import to_junit
from stress._campaign.results import CampaignReport, CampaignResult, IncidentGroup
from tests.stress.campaign.conftest import groups, program
from tests.support import assert_refused

SAMPLE = Path(__file__).with_name("report-v1.json")


@pytest.mark.slow
def test_large_binary_output_is_cut_and_escaped(stress):
    source = r"import os; [os.write(1, b'\xff\0\x1b]0;<&[red]' * 2**16) for _ in range(9)]; exit(3)"
    options = ["--runs", 2, "--report", "r.json", "--junit", "r.xml"]
    done = stress("exec", *options, "--", *program(source))
    assert done.returncode == 1
    assert "2 failures: exit status 3; seeds 0, 1" in done.stdout
    assert r"\xff\x00\x1b]0;<&[red]" in done.stdout
    assert len(done.stdout) < 3000
    (group,) = groups(json.loads((stress.folder / "r.json").read_text()))
    assert "earlier bytes were not kept" in group["output"]
    assert len(group["output"]) < 100_000
    root = ET.parse(stress.folder / "r.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("1", "1")
    assert root.findtext(".//testcase/system-out").endswith(r"\xff\x00\x1b]0;<&[red]")


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_is_safe_in_xml_and_on_a_terminal(words):
    fields = dict.fromkeys(["signature", "summary", "detail", "output", "repeat"], words)
    group = IncidentGroup(kind="failure", count=1, seeds=[0], **fields)
    campaign = CampaignResult(title=words, settings={"input": words}, runs=1, groups=[group])
    report = CampaignReport(seed=0, planned=1, python="3", campaigns=[campaign, campaign])
    assert len(ET.fromstring(to_junit(report).encode()).findall(".//failure")) == 2
    screen = Console(file=io.StringIO(), markup=False, color_system=None)
    text.show_report(report, screen)
    assert not {*"\x00\x07\x1b\x9b\r"} & {*screen.file.getvalue().encode().decode()}


def test_a_bad_path_is_refused_before_the_first_run(stress, in_process):
    (stress.folder / "old.json").write_text("old")
    done = in_process("exec", "--report", "old.json", "--junit", "no/r.xml", "touch", "ran")
    assert_refused(done, "--junit", "no/r.xml")
    assert (stress.folder / "old.json").read_text() == "old"
    assert not (stress.folder / "ran").exists()


def test_a_folder_is_no_report_and_a_file_is_no_evidence_folder(tmp_path):
    with pytest.raises(InputError, match="directory"):
        files.check_file(tmp_path, "--report")
    with pytest.raises(InputError, match="it is a file"):
        EvidenceFolder(SAMPLE, print)


@pytest.mark.slow
def test_a_path_that_goes_bad_meanwhile_loses_nothing(stress):
    (stress.folder / "out").mkdir()
    done = stress("exec", "--report", "out/r.json", "rmdir", "out")
    (spare,) = stress.temp.iterdir()
    assert (done.returncode, str(spare) in done.stderr) == (2, True)
    assert json.loads(spare.read_text())["runs"] == 1


def test_a_version_1_report_opens(stress, in_process):
    done = in_process("report", SAMPLE, "--junit", "r.xml")
    assert done.returncode == 1
    assert "stdlib: 2 hangs: pool-starvation (proved); seeds 0, 1" in done.stdout
    suites = ET.parse(stress.folder / "r.xml").getroot()
    assert [(suite.get("name"), suite.get("failures")) for suite in suites] == [
        ("stdlib", "1"),
        ("context", "0"),
    ]
    sample, again = json.loads(SAMPLE.read_text()), load_report(SAMPLE).to_json()
    assert (again["hangs"], groups(again)) == (sample["hangs"], groups(sample))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2.*upgrade"),
        ({"campaigns": [{"title": "t", "settings": {}, "runs": 1, "hangs": 1}]}, "do not add up"),
        ({"format": "other"}, "not a campaign"),
        ({"format": "taskgroup-evidence"}, "taskgroup-stress diagnose"),
        ({"campaigns": [{"title": 1}]}, "damaged: campaigns.0..title"),
    ],
)
def test_a_report_that_cannot_be_read_says_why(tmp_path, change, message):
    (tmp_path / "r.json").write_text(json.dumps(json.loads(SAMPLE.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_report(tmp_path / "r.json")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_and_in_a_log(monkeypatch, terminal):
    screen = Console(
        file=io.StringIO(), width=100, force_terminal=terminal, force_interactive=terminal
    )
    campaign = CampaignResult(title="fixed", settings={"runtime": "fixed"}, runs=1200)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(live, "_LOG_GAP", 0)
    monkeypatch.setattr(live, "_TERMINAL_GAP", 0)
    with live.progress(screen, 5000) as show:
        show(campaign)
    assert "fixed: 1,200/5,000 runs, 0 hangs, 0 failures" in screen.file.getvalue()
    assert ("\x1b" in screen.file.getvalue()) == terminal


def test_until_a_campaign_finishes_its_files_say_so_and_hold_the_runs_so_far(tmp_path, monkeypatch):
    path = tmp_path / "r.json"
    path.write_text("a report of success")
    campaign = CampaignResult(title="t", settings={})
    report = CampaignReport(seed=0, planned=9, python="3", campaigns=[campaign])
    written = files.ReportFiles(path, None, print)
    written.begin(report)
    assert "killed" in load_report(path).error
    campaign.runs = 5
    monkeypatch.setattr(files, "_CHECKPOINT_SECONDS", 0)
    written.checkpoint(report)
    assert (load_report(path).stopped, load_report(path).campaigns[0].runs) == ("error", 5)
    assert written.finish(report)
    assert load_report(path) == report
