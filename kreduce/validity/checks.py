"""Lists the validity checks, under the names that messages and result.json use."""

from dataclasses import dataclass

from kreduce.syntax.source import Place

# What each check promises of a kernel.
PROMISES = {
    "build": "builds on the reference",
    "termination": "ends on the reference",
    "bounds": "no access out of bounds",
    "field-bounds": "no vload or vstore past the end of a field",
    "image-bounds": "no coordinate outside an image, unless a sampler handles it",
    "finite-math": "no infinity or NaN under options that rule them out",
    "race": "no data race",
    "uniform-write": "no work-items that write one value to one place",
    "uninitialized": "no use of an uninitialised value",
    "barrier": "no divergent barrier",
    "barrier-path": "no barrier reached in different loop trips or calls",
    "division": "no integer division by zero, or of the least value by -1",
    "float-to-int": "no float converted to an integer that cannot hold it",
    "signed-overflow": "no overflow in signed arithmetic",
    "builtin-domain": "no builtin given arguments for which its result is left open",
    "pointer-order": "no pointers to different objects ordered or subtracted",
    "fourth-lane": "no fourth lane read from a vector of three",
    "index": "no index outside a vector, or outside an array within another object",
    "alignment": "no vload or vstore at a misaligned address",
    "assumed-alignment": "no variable accessed as a type that needs more alignment than it has",
    "aliasing": "no object accessed through an incompatible type",
    "restrict": "no written memory shared between a restrict pointer and another",
    "dangling": "no variable accessed after its block has ended",
    "bool-value": "no bool that is neither 0 nor 1",
    "const-write": "no write to a const object",
    "precision": "no dependence on rounding that OpenCL leaves to the device",
    "warnings": "no compiler warning of undefined behaviour",
    "pointer-cast": "no pointer read as a number",
    "optimization": "the same output with and without optimisation on the reference",
}
ARITHMETIC = (
    "signed-overflow",
    "division",
    "float-to-int",
    "builtin-domain",
    "pointer-order",
    "field-bounds",
    "image-bounds",
    "finite-math",
    "fourth-lane",
)
# These are common in working kernels, and often harmless, so an original may have them.
TOLERATED = ("uniform-write", "assumed-alignment", *ARITHMETIC)
# An original may have these only under --allow.
ALLOWABLE = ("race", "uninitialized", "bounds", "barrier")
SAMPLED = ":sampled"  # after the name of a check that saw only the first and last work-group
WITHOUT_A_RUN = ("build", "warnings", "pointer-cast")

# The reference could not run the kernel, which says nothing about the kernel.
UNSUPPORTED = "unsupported"
# It ran out of time or memory, though no loop was seen to run away.
TOO_BIG = "too-big"


@dataclass(frozen=True)
class Fault:
    """Something that makes a case invalid, or that keeps the reference from running it."""

    check: str  # a key of PROMISES, or one of the two above
    text: str
    place: Place | None = None
    other_place: Place | None = None  # of the second access in a race

    def __str__(self) -> str:
        other = f", with {self.other_place}" if self.other_place not in (None, self.place) else ""
        return f"{self.place}: {self.text}{other}" if self.place else self.text

    @property
    def origin(self) -> tuple[object, ...]:
        """Identifies the fault across candidates, whose lines have the same origins."""
        places = frozenset(filter(None, (self.place, self.other_place)))
        return self.check, places, self.text if self.check == "warnings" else ""
