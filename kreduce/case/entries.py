"""This module reads the sizes and arguments of one launch from its table."""

from collections.abc import Callable, Sequence

from kreduce.case import special, type_names
from kreduce.case.data import DATA_KEYS, RANDOM_KEYS, read_data
from kreduce.case.launch import Argument, Launch, Passing
from kreduce.case.tables import Table
from kreduce.case.work_groups import remedy_for_non_uniform
from kreduce.errors import InputError, suggest
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.layout import layout_of
from kreduce.syntax.program import Program
from kreduce.syntax.types import BUILTIN_TYPES, Other, Pointer, Type, type_from_words

LAUNCH_KEYS = ("global", "local", "offset", "repeat", "args")
_ENTRY_KEYS = ("type", "count", *DATA_KEYS, *RANDOM_KEYS, "null", "same_as")
_EXAMPLES = {"value": "1", "image": "{ size = [8, 8] }", "sampler": '{ filter = "nearest" }'}


def read_launch(
    table: Table,
    program: Program,
    kernel: n.Function,
    options: Sequence[str],
    room: int,
    named_buffer: Callable[[Table, n.Symbol], Argument | None] = lambda args, parameter: None,
) -> Launch:
    """Reads one launch of a kernel whose program is built with `options`.

    `room` is the most bytes that its data may take. `named_buffer` gives the argument for an entry
    that refers to [buffers], and None for any other.
    """
    if (global_size := table.sizes("global")) is None:
        table.refuse("global", "is missing; add the work size, as in global = [64]")
    local = table.sizes("local")
    offset = table.sizes("offset", least=0)
    for key, sizes in (("local", local), ("offset", offset)):
        if sizes and len(sizes) != len(global_size):
            table.refuse(key, f"has {len(sizes)} sizes; give {len(global_size)}, as global has")
    remedy = remedy_for_non_uniform(options)
    if local and remedy and not Launch(global_size, local, ()).is_uniform:
        cause = f"{list(local)} does not divide {list(global_size)}"
        table.refuse("local", f"{cause}; change one, or {remedy}")
    args = table.table("args")
    parameters = kernel.parameters
    args.allow_only([p.name for p in parameters], f"{kernel.name} has no such parameter")
    buffers = [
        p.name
        for p in parameters
        if passing_of(p)[0] in ("buffer", "image") and _has_own_data(args.entries.get(p.name))
    ]
    arguments: list[Argument] = []
    for parameter in parameters:
        argument = named_buffer(args, parameter)
        arguments.append(argument or read_argument(args, parameter, program, room, buffers))
        room -= len(arguments[-1].data)
    return Launch(global_size, local, tuple(arguments), offset, table.whole("repeat") or 1)


def passing_of(parameter: n.Symbol) -> tuple[Passing, Type]:
    """Returns how a parameter is passed, and the type of what is passed."""
    match parameter.type:
        case Pointer(target, space):
            return "local" if space == "local" else "buffer", target
        case Other(name) if name in grammar.IMAGE_DIMENSIONS:
            return "image", parameter.type
        case Other("sampler_t"):
            return "sampler", parameter.type
        case Other(name) if name:
            raise InputError(
                f"parameter {parameter.name}: kreduce cannot pass a {name}; run the kernel from "
                "a program of your own, and give that to --script"
            )
    return "value", parameter.type


def _has_own_data(given: object) -> bool:
    return isinstance(given, list) or (
        isinstance(given, dict) and not given.keys() & {"null", "same_as", "buffer"}
    )


def read_argument(
    table: Table, parameter: n.Symbol, program: Program, room: int, buffers: list[str]
) -> Argument:
    """Reads a parameter's entry. `buffers` are the names that its `same_as` may give."""
    name = parameter.name
    kind, declared = passing_of(parameter)
    example = f"{name} = {_EXAMPLES.get(kind, '{ count = 64 }')}"
    if name not in table.entries:
        table.refuse(name, f"is missing; add a line such as {example}")
    given = table.entries[name]
    if kind == "buffer" and isinstance(given, str) and given.upper() == "NULL":
        given = {"null": True}
    if kind != "value" and not isinstance(given, dict | list):
        table.refuse(name, f"takes more than one value; write {example}")
    short_key = "value" if kind == "value" else "fill"
    entry = table.nested(name, given if isinstance(given, dict) else {short_key: given})
    if kind == "image" and isinstance(declared, Other) and "same_as" not in entry.entries:
        return special.read_image(entry, name, declared, room)
    if kind == "sampler":
        return special.read_sampler(entry, name, declared)
    if kind in ("buffer", "image") and (
        bare := special.read_pointer_without_data(entry, name, declared, buffers)
    ):
        return bare
    entry.allow_only(
        ("type", "count") if kind == "local" else _ENTRY_KEYS,
        "__local memory takes only a type and a count" if kind == "local" else "unknown key",
    )
    if kind != "value" and not says_its_size(entry):
        entry.refuse("count", f"is missing; give the number of elements, as in {example}")
    data, element = read_data(entry, data_type(entry, declared, program), room)
    if not data:
        entry.refuse("", "is empty; give it at least one element")
    if kind == "value" and (layout := layout_of(declared)) and layout.size != len(data):
        entry.refuse(
            "", f"has {len(data)} bytes, but the parameter takes {layout.size}; match them"
        )
    return Argument(name, kind, data, element, declared)


def says_its_size(entry: Table) -> bool:
    has_list = isinstance(entry.entries.get("fill"), list)
    return has_list or bool(entry.entries.keys() & {"count", "hex", "file", "value"})


def data_type(entry: Table, declared: Type, program: Program) -> Type:
    """Returns the type that an entry's `type` key names, or else the declared one."""
    if (name := entry.text("type")) is None:
        return declared
    named = (symbol for symbol in program.symbols if symbol.kind in ("typedef", "tag"))
    own = {symbol.name: symbol.type for symbol in named if symbol.name}
    types = BUILTIN_TYPES | own
    if found := types.get(name) or type_names.HOST_TYPES.get(name):
        return found
    if name.startswith(("unsigned", "signed")):
        return type_from_words(name.split())
    if entry.entries.keys() & {"hex", "file"}:
        return Other()  # the bytes are given, so the name is only a label
    remedy = suggest(name, types)
    if type_names.is_named_by_width(name) or not remedy.endswith("?"):
        remedy = "write one of OpenCL's (float4), of numpy's (float32), or of the source's"
    entry.refuse("type", f"unknown type '{name}'; {remedy}")
