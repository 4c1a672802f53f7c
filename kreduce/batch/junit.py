"""Writes junit.xml, in a form that both Ant's schema and Jenkins's accept."""

from datetime import UTC, datetime
from xml.etree import ElementTree

from kreduce.batch.baseline import Baseline
from kreduce.batch.records import InputRecord, InputStatus
from kreduce.batch.summary import Summary
from kreduce.batch.triage import BugGroup
from kreduce.report.rendering import printable


def junit(summary: Summary) -> bytes:
    suite = ElementTree.Element("testsuite", name="kreduce", hostname="localhost")
    _add(_add(suite, "properties"), "property", name="device", value=summary.device)
    group_of = {member.name: group for group in summary.groups for member in group.members}
    for name, record in summary.records.items():
        case = _add(suite, "testcase", name=name, classname="kreduce", time=f"{record.seconds:.2f}")
        _add_verdict(case, record, group_of.get(name), summary.baseline)
    is_red = suite.findall("testcase/failure") or suite.findall("testcase/error")
    if not is_red and summary.status not in ("finished", "stopped"):
        case = _add(suite, "testcase", name="the batch", classname="kreduce", time="0.00")
        _add(case, "error", message=summary.caveat, type=summary.status)
    _add(suite, "system-out", "\n".join([summary.headline, summary.caveat, *summary.notes]))
    _add(suite, "system-err")
    counted = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}
    for attribute, path in counted.items():
        suite.set(attribute, str(len(suite.findall(f"testcase{path}"))))
    suite.set("time", f"{summary.seconds:.2f}")
    suite.set("timestamp", f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}")
    ElementTree.indent(suite)
    return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))


def _add_verdict(
    case: ElementTree.Element, record: InputRecord, group: BugGroup | None, baseline: Baseline
) -> None:
    """Marks an input's test case as a failure, an error or skipped, unless the input passes.

    Exactly what makes the command's exit status non-zero is a failure or an error.
    """
    text = record.whole_text
    first_line = record.text.partition("\n")[0]
    if group and group.is_known:
        _add(case, "skipped", text, message=f"known bug {group.id}: {record.symptom}")
    elif group:
        reason = group.reasons.get(record.name)
        message = f"{'duplicate of' if reason else 'new'} bug {group.id}: {record.symptom}"
        text = "\n".join(filter(None, [text, reason, record.kernel]))
        _add(case, "failure", text, message=message, type=record.signature.partition(":")[0])
    elif record.status in (InputStatus.BROKEN, InputStatus.NOT_RUN):
        _add(case, "error", text, message=first_line, type=record.status)
    elif record.status == InputStatus.UNDECIDED and not baseline.has(record):
        _add(case, "error", text, message=f"undecided: {record.symptom}", type=record.status)
    elif record.status != InputStatus.PASSING:
        _add(case, "skipped", text, message=f"{record.status}: {first_line}")


def _add(
    parent: ElementTree.Element, tag: str, text: str = "", /, **attributes: str
) -> ElementTree.Element:
    child = ElementTree.SubElement(parent, tag, {k: printable(v) for k, v in attributes.items()})
    child.text = printable(text)
    return child
