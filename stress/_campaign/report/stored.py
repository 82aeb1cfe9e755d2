"""Opening a stored report."""

from pathlib import Path

from repro._support import InputError, check_version, decode, from_json, parse_json
from stress._campaign.results import FORMAT, VERSION, CampaignReport
from stress._diagnosis import EVIDENCE_FORMAT

_MAX_BYTES = 256 * 2**20


def load_report(path: Path) -> CampaignReport:
    """The report that `--report` wrote to `path`. Raises InputError for any other file."""
    name = repr(str(path))
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    if len(content) > _MAX_BYTES:
        raise InputError(f"{name} is over the limit of {_MAX_BYTES >> 20} MiB")
    try:
        document, end = parse_json(text := decode(content))
        if text[end:].strip():
            raise ValueError("other text follows the JSON")
    except ValueError as error:
        raise InputError(f"{name} is not a campaign's JSON report: {error}") from None
    kind = document.get("format") if isinstance(document, dict) else None
    if kind == EVIDENCE_FORMAT:
        raise InputError(f"{name} is one run's evidence: read it with `taskgroup-stress diagnose`")
    if kind != FORMAT:
        raise InputError(f'{name} is not a campaign\'s JSON report: its "format" is not {FORMAT}')
    check_version(document, VERSION, name)
    report = from_json(CampaignReport, document, name)
    if not report.campaigns:
        raise InputError(f"{name} is damaged: it holds no campaign")
    for stored, campaign in zip(document["campaigns"], report.campaigns, strict=True):
        # Without this check, a report that has lost its groups would be shown as a pass.
        counts = (campaign.hangs, campaign.failures)
        if (
            counts != (stored.get("hangs", counts[0]), stored.get("failures", counts[1]))
            or not sum(counts) <= campaign.runs <= 10**12
            or any(group.count < 1 for group in campaign.groups)
        ):
            raise InputError(f"{name} is damaged: the counts of {campaign.title!r} do not add up")
    return report
