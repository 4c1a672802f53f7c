"""Explains the OpenCL errors which mean that a launch does not suit its kernel or device."""

from kreduce.case.case import Case
from kreduce.case.work_groups import has_non_uniform_launch
from kreduce.execution.protocol import TOO_MUCH_LOCAL_MEMORY

_ADVICE = {
    TOO_MUCH_LOCAL_MEMORY: "it needs more __local memory than the device has; lower the counts",
    "INVALID_WORK_GROUP_SIZE": "local does not suit this kernel and device; make it smaller, "
    "or equal to the kernel's reqd_work_group_size",
    "INVALID_WORK_ITEM_SIZE": "local is too large for this device; lower it",
    "INVALID_GLOBAL_WORK_SIZE": "global is too large for this device; lower it",
    "INVALID_GLOBAL_OFFSET": "offset is too large for this device; lower it",
    "INVALID_ARG_SIZE": "an argument's size is not its parameter's; correct its type or hex",
    "INVALID_BUFFER_SIZE": "a buffer is too large for this device; lower its count",
    "INVALID_IMAGE_SIZE": "an image is too large for this device; lower its size",
    "INVALID_IMAGE_FORMAT_DESCRIPTOR": "an image's order and channel do not match; change one",
    "IMAGE_FORMAT_NOT_SUPPORTED": "the device lacks an image's format; use another",
    "INVALID_BUILD_OPTIONS": "the compiler does not know one of the build options; correct options",
}
_NON_UNIFORM = (
    "local does not divide global, and the device may not support non-uniform work-groups; "
    "change one, or choose a device that does"
)


def launch_error(text: str, case: Case | None = None) -> str | None:
    """Returns the cause and the remedy, if the text names an error of an unsuitable launch."""
    if "INVALID_WORK_GROUP_SIZE" in text and case and has_non_uniform_launch(case):
        return f"CL_INVALID_WORK_GROUP_SIZE: {_NON_UNIFORM}"
    return next((f"CL_{code}: {advice}" for code, advice in _ADVICE.items() if code in text), None)
