"""Sorts the findings by how much they tell, and sums them up in one sentence of cause."""

from collections.abc import Iterable, Sequence

from kreduce.execution.failures import Failure, Kind
from kreduce.report.difference import Difference
from kreduce.report.experiments import drivers
from kreduce.report.experiments.finding import Finding, joined, passes
from kreduce.report.saved_report import SavedReport

_MOST_NEEDS = 3
# These are the topics of findings, with the one that narrows the cause most first.
_OF_THE_CODE = "name", "step", "lanes", "arguments", "barrier", "control", "call"
_TOPICS = *_OF_THE_CODE, "repeat", "option", "size", "optimization"
_NOUNS = {
    Kind.HANG: "hang",
    Kind.CRASH: "crash",
    Kind.WRONG: "wrong result",
    Kind.COMPILE: "build error",
    Kind.BINARY: "pattern in the compiled code",
}


def telling(findings: Iterable[Finding]) -> list[Finding]:
    """Returns the findings that show something which the failure needs."""
    return [each for each in _of_the_kernel(findings) if _is_telling(each)]


def minor(findings: Iterable[Finding]) -> list[Finding]:
    """Returns the findings that only say where it shows, or what does not cure it."""
    return [each for each in _of_the_kernel(findings) if not _is_telling(each)]


def _of_the_kernel(findings: Iterable[Finding]) -> Iterable[Finding]:
    return (each for each in findings if each["topic"] != drivers.TOPIC)


def _is_telling(finding: Finding) -> bool:
    return finding["topic"] == "builtin" or any(map(passes, finding["runs"]))


def cause_of(failure: Failure, source: str, saved: SavedReport) -> str | None:
    """Says what the failure of the kernel `source` needs, if the experiments have shown that."""
    findings = telling(saved.findings)
    if builtin := next((each for each in findings if each["topic"] == "builtin"), None):
        return builtin["text"]
    noun = "slow compile" if failure.is_a_slow_compile else _NOUNS[failure.kind]
    needs = _needs(findings)
    clauses = [f"needs {joined(needs)}"] * bool(needs)
    names_code = any(each["topic"] in _OF_THE_CODE and "need" in each for each in findings)
    if saved.passing_text and not names_code:
        clauses.append(f"goes away {Difference(source, saved.passing_text).in_words}")
    if clauses:
        return f"The {noun} {', and '.join(clauses)}."
    return findings[0]["text"] if findings else None


def _needs(findings: Sequence[Finding]) -> list[str]:
    by_topic = {
        topic: [each["need"] for each in findings if each["topic"] == topic and "need" in each]
        for topic in _TOPICS
    }
    if len(barriers := by_topic["barrier"]) > 1:
        by_topic["barrier"] = [f"{len(barriers)} barriers"]
    # A call whose lanes are named is not named again.
    lanes = by_topic["lanes"]
    by_topic["call"] = [c for c in by_topic["call"] if not any(e.startswith(c) for e in lanes)]
    needs = dict.fromkeys(need for each in by_topic.values() for need in each)
    return list(needs)[:_MOST_NEEDS]
