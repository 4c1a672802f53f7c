"""Says how large a launch Oclgrind can check, and how much memory it gets for that."""

from kreduce.case.case import Case

# These keep records for every byte: about 50 bytes for each of the arguments'.
_PER_BYTE_CHECKS = ("race", "uniform-write", "uninitialized")
_MAX_BYTES_WITH_RECORDS = 16 << 20
_MOST_ITEMS_IN_FULL = 1 << 16  # above it even a trivial kernel takes seconds for each candidate
# Its memory is a fixed part, and a multiple of the arguments' size for those records.
_FIXED_MEMORY = 700 << 20
_COPIES = 64
_MOST_MEMORY = 6 << 30


def is_too_big(case: Case) -> bool:
    has_many = any(
        each.groups > 2 and each.work_items * each.repeat > _MOST_ITEMS_IN_FULL
        for _, each in case.launches
    )
    return has_many or case.data_bytes > _MAX_BYTES_WITH_RECORDS


def checks_too_costly_for(case: Case) -> tuple[str, ...]:
    """Returns the checks that must stay off even for a sample of a launch that is too big."""
    has_much_data = case.data_bytes > _MAX_BYTES_WITH_RECORDS
    return "optimization", "precision", *(_PER_BYTE_CHECKS if has_much_data else ())


def memory_for(case: Case) -> int:
    return min(_FIXED_MEMORY + _COPIES * case.data_bytes, _MOST_MEMORY)
