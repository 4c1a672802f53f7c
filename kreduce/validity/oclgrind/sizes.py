"""Says how large a launch Oclgrind can check, and how much memory it gets for that."""

import math
from dataclasses import replace

from kreduce.case.case import Case
from kreduce.validity.static import output_is_up_to_the_driver

# These keep records for every byte: about 50 bytes for each of the arguments'.
PER_BYTE_CHECKS = ("race", "uniform-write", "uninitialized")
_MOST_BYTES_WITH_RECORDS = 16 << 20
_MOST_ITEMS_UNMEASURED = 1024  # above it, a sample is run first to see what the whole would cost
_SAMPLE = (16, 4, 2)
SAMPLE_SECONDS_BESIDE_A_DRIVER = 1.0
# Oclgrind runs about 4 million instructions a second with those checks, and 10 million without.
MOST_WORK_WITH_RECORDS = 50_000_000
MOST_WORK_BESIDE_A_DRIVER = 20_000_000
MOST_WORK = 250_000_000
_WORK_FOR_EACH_ITEM = 40  # starting a work-item takes as long as so many instructions
# Its memory is a fixed part, and a part for each byte of data and each work-item of a group.
_FIXED_MEMORY = 700 << 20
_COPIES = 64
_MEMORY_FOR_EACH_ITEM = 1 << 20
_MOST_MEMORY = 6 << 30


def can_be_sampled(case: Case) -> bool:
    return any(each.groups > 2 for _, each in case.launches)


def has_many_work_items(case: Case) -> bool:
    return any(each.work_items * each.repeat > _MOST_ITEMS_UNMEASURED for _, each in case.launches)


def as_sampled(case: Case) -> Case:
    """Gives a launch that has no local size one, since Oclgrind would sample two work-items."""
    launch = case.launch
    if not launch or launch.local_size or output_is_up_to_the_driver(case):
        return case
    local = tuple(math.gcd(*each) for each in zip(launch.global_size, _SAMPLE, strict=False))
    return replace(case, launch=replace(launch, local_size=local))


def is_worth_sampling(case: Case) -> bool:
    return any(
        each.groups > 2 and each.work_items * each.repeat > _MOST_ITEMS_UNMEASURED
        for _, each in case.launches
    )


def has_much_data(case: Case) -> bool:
    return case.data_bytes > _MOST_BYTES_WITH_RECORDS


def whole_work(case: Case, sampled_instructions: int) -> int:
    """Estimates the instructions of a whole launch from those of its first and last work-group."""
    launches = [launch for _, launch in as_sampled(case).launches]
    groups = max(each.groups * each.repeat for each in launches)
    items = sum(each.work_items * each.repeat for each in launches)
    return sampled_instructions * groups // 2 + _WORK_FOR_EACH_ITEM * items


def memory_for(case: Case) -> int:
    group = max((each.work_items // each.groups for _, each in case.launches), default=0)
    needed = _FIXED_MEMORY + _COPIES * case.data_bytes + _MEMORY_FOR_EACH_ITEM * group
    return min(needed, _MOST_MEMORY)
