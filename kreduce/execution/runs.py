"""What one or more launches of a case came to, and its form in the journal."""

import base64
import hashlib
import zlib
from dataclasses import asdict, dataclass, replace

import msgspec

from kreduce.execution.protocol import Phase
from kreduce.execution.supervisor import Request
from kreduce.execution.failures import Failure, Kind
from kreduce.storage.journal import WENT_DOWN, Answer

RUN = "run"
_MOST_KEPT_OUTPUT_BYTES = 16 << 20  # no check of the guard looks at more


@dataclass(frozen=True)
class Run:
    failure: Failure | None = None
    seconds: float = 0  # that the last launch ran
    launches: int = 1  # only the last can have failed
    # The device was unwell afterwards, so it may have been before.
    is_suspect: bool = False

    def as_answer(self, with_output: bool) -> Answer:
        answer = asdict(replace(self, failure=None))
        if failure := self.failure:
            output = failure.output or {}
            is_kept = with_output and sum(map(len, output.values())) <= _MOST_KEPT_OUTPUT_BYTES
            answer["failure"] = asdict(replace(failure, output=None)) | {
                "buffers": sorted(failure.buffers),
                "output": {
                    name: base64.b64encode(zlib.compress(data)).decode()
                    for name, data in output.items()
                    if is_kept
                },
            }
        return answer

    @classmethod
    def frozen(cls, detail: str, has_launch: bool) -> "Run":
        phase = Phase.RUNNING if has_launch else Phase.BUILD
        return cls(Failure(Kind.HANG, phase, detail=detail), is_suspect=True)

    @classmethod
    def from_answer(cls, answer: Answer, has_launch: bool = True) -> "Run":
        """Raises an error if the answer is damaged; see answers.py."""
        if WENT_DOWN in answer:
            launches = msgspec.convert(answer[WENT_DOWN], int)
            return replace(cls.frozen("the machine went down", has_launch), launches=launches)
        if fields := answer["failure"]:
            packed = msgspec.convert(fields["output"], dict[str, bytes])
            output = {name: zlib.decompress(data) for name, data in packed.items()}
            answer = answer | {"failure": fields | {"output": output}}
        return msgspec.convert(answer, cls)


def question_for(request: Request, *terms: object) -> str:
    launch = request.launch and request.launch.identity
    content = request.source, request.kernel, launch, request.options, terms
    return f"{RUN} {hashlib.sha256(repr(content).encode()).hexdigest()}"
