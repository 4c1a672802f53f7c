"""These functions tell how a name is used, and where it can be used."""

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.initializers import placements_in
from kreduce.syntax.program import Program
from kreduce.syntax.types import Array, Number, Pointer, Record


def whole_access(use: n.Node) -> n.Node:
    """Returns the largest access that a use is the base of, such as `a[i].x` or `*a` for `a`."""
    while parent := use.parent:
        if isinstance(parent, (n.Member, n.Index)):
            is_applied = parent.base is use
        elif isinstance(parent, n.Unary):
            is_applied = parent.operator == "*"
        else:
            is_applied = isinstance(parent, n.Parenthesized)
        if not is_applied:
            break
        use = parent
    return use


def is_written(access: n.Node) -> bool:
    """Tells whether an access is assigned or has its address taken, and so must stay an lvalue."""
    outer = whole_access(access)
    if isinstance(user := outer.parent, n.Unary):
        return user.operator in ("&", "++", "--")
    return isinstance(user, n.Assignment) and user.target is outer


def user_of(node: n.Node) -> n.Node | None:
    """Returns the nearest node around an expression that is not a pair of parentheses."""
    outer = node.parent
    while isinstance(outer, n.Parenthesized):
        outer = outer.parent
    return outer


def is_changed(place: n.Node) -> bool:
    target = n.changed_by(user_of(place))
    return target is not None and n.bare(target) is place


def is_changed_or_exposed(place: n.Node) -> bool:
    """Tells whether just this lvalue is assigned or has its address taken."""
    user = user_of(place)
    return is_changed(place) or (isinstance(user, n.Unary) and user.operator == "&")


def steps_to(place: n.Expression) -> list[n.Expression]:
    """Lists an lvalue and the lvalues that it is a part of, such as `p->a[1]` and `p->a`.

    The last is a variable, or is reached through a pointer, or is a temporary.
    """
    steps = [n.bare(place)]
    while (base := base_of(steps[-1])) and not isinstance(base.type, Pointer):
        steps.append(n.bare(base))
    return steps


def base_of(place: n.Node) -> n.Expression | None:
    """Returns the pointer or the object to which `*`, `.`, `->` or a subscript is applied."""
    if isinstance(place, n.Member):
        return place.base
    if isinstance(place, n.Index):
        return place.index if isinstance(place.index.type, (Pointer, Array)) else place.base
    return place.operand if isinstance(place, n.Unary) and place.operator == "*" else None


def step_from(base: n.Node) -> n.Expression | None:
    """Returns the `*`, `.`, `->` or subscript that is applied to an expression, if any."""
    user = user_of(base)
    applied_to = base_of(user) if user else None
    is_step = applied_to is not None and n.bare(applied_to) is base
    return user if isinstance(user, n.Expression) and is_step else None


def is_lane(place: n.Node) -> bool:
    """Tells whether an expression chooses lanes of another, which is no pointer."""
    base = base_of(place)
    return base is not None and isinstance(base.type, Number)


def is_addressable(place: n.Expression) -> bool:
    """Tells whether an lvalue has an address that is sure to be aligned for its type."""
    steps = steps_to(place)
    records = (record_of(step) for step in steps if isinstance(step, n.Member))
    is_object = isinstance(steps[-1], n.Identifier) or base_of(steps[-1]) is not None
    return is_object and not is_lane(steps[0]) and all(r and r.is_plain for r in records)


def changes_it(use: n.Node, symbol: n.Symbol) -> bool:
    """Tells whether a use may change its variable. A write through a pointer does not."""
    return is_written(use) and (whole_access(use) is use or not isinstance(symbol.type, Pointer))


def is_reassigned(symbol: n.Symbol) -> bool:
    return any(changes_it(use, symbol) for use in symbol.uses)


def is_visible(symbol: n.Symbol, place: n.Node) -> bool:
    declarator = symbol.declarators[0]
    scopes = n.Block | n.Loop | n.Function | n.File
    around = (outer for outer in declarator.ancestors() if isinstance(outer, scopes))
    scope = next(around, None) if symbol.kind != "function" else None
    return declarator.end <= place.start and (scope is None or place.end <= scope.end)


def can_move(expression: n.Expression, place: n.Node) -> bool:
    """Tells whether everything that an expression names is in scope at another place."""
    names = (node for node in expression.walk() if isinstance(node, n.Name))
    own = {node.symbol for node in expression.walk() if isinstance(node, n.Declarator)}
    symbols = (name.symbol for name in names if name.symbol not in own)
    return all(is_visible(symbol, place) for symbol in symbols if symbol)


def record_of(member: n.Member) -> Record | None:
    match member.base.type:
        case (Record() as record) | Pointer(Record() as record) | Array(Record() as record):
            return record
    return None


def unions_of(step: n.Node) -> list[Record]:
    """Lists the unions, named or not, of which an expression takes a member, innermost first."""
    record = record_of(step) if isinstance(step, n.Member) else None
    route = record.route_to(step.name) if record and isinstance(step, n.Member) else []
    return [holder for holder, _ in reversed(route) if holder.is_union]


@once_per_program
def fields_of(program: Program) -> dict[tuple[Record, str], n.Symbol]:
    return {
        (tag.symbol.type, field.symbol.name): field.symbol
        for tag in program.declarators
        if tag.symbol.kind == "tag" and isinstance(tag.symbol.type, Record)
        for member in tag.type_parts
        if isinstance(member, n.Declaration)
        for field in member.declarators
    }


@once_per_program
def members_of(program: Program) -> dict[n.Symbol, list[n.Member]]:
    """Maps each field to its uses."""
    fields = fields_of(program)
    uses: dict[n.Symbol, list[n.Member]] = {field: [] for field in fields.values()}
    for member in program.all(n.Member):
        if (record := record_of(member)) and (field := fields.get((record, member.name))):
            uses[field].append(member)
    return uses


@once_per_program
def designators_of(program: Program) -> dict[n.Symbol, list[n.Designator]]:
    """Maps each field to the designators that name it."""
    fields = fields_of(program)
    uses: dict[n.Symbol, list[n.Designator]] = {field: [] for field in fields.values()}
    for placement in placements_in(program.nodes) if program.all(n.Designator) else ():
        for designator, record in placement.records.items():
            uses[fields[record, designator.name]].append(designator)
    return uses


def effect_of(node: n.Node) -> str | None:
    """Returns the effect that grammars/opencl.toml gives a call of a builtin, or else None."""
    name = n.builtin_called(node)
    family = name and grammar.builtin_family(name)
    return family.effect if family else None
