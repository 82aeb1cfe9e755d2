"""What registered operations demand of themselves, in MLIR's order and mostly in its words."""

from repro.compiler._ir import (
    FUNCTION,
    MODULE,
    Operation,
    Signature,
    SymbolRef,
    blocks_within,
    values_of,
)
from repro.compiler._source import Diagnostic
from repro.compiler._traits import (
    DEFINITIONS,
    GRAPH,
    ISOLATED,
    NO_REGION_ARGUMENTS,
    OPTIONAL_REGIONS,
    SINGLE_BLOCK,
    SYMBOL,
    SYMBOL_TABLE,
)

Symbols = dict[str, Operation]


def check_operation(op: Operation, parent: Operation | None) -> Diagnostic | None:
    """What can be said of a registered operation before a look at what it holds."""
    if op.name == MODULE:
        fault = _shape(op) or _module(op) or _symbol(op, parent)
    elif op.name == FUNCTION:
        fault = _shape(op) or _function(op) or _symbol(op, parent) or _signature(op)
    else:
        fault = _parent(op, parent) or _blocks(op) or _symbol(op, parent)
    if op.name != MODULE and "gpu.container_module" in op.attributes.named:
        fault = fault or f"has 'gpu.container_module', which only '{MODULE}' may have"
    return refusal(op, fault) if fault else None


def refusal(op: Operation, fault: str) -> Diagnostic:
    return Diagnostic(op.offset, f"'{op.name}' op {fault}")


def check_contents(op: Operation) -> Diagnostic | None:
    """What an operation in `DEFINITIONS` demands of the operations in its regions."""
    _, _, wanted, holds, _ = DEFINITIONS[op.name]
    for block in blocks_within(op.regions if holds else ()):
        if any(each.name != holds for each in block.operations):
            return refusal(op, f"expected only {holds} ops")
    for index, region in enumerate(op.regions if wanted else ()):
        name = wanted[min(index, len(wanted) - 1)]
        if region and region[0].operations and (found := region[0].operations[-1].name) != name:
            return refusal(op, f"expects regions to end with '{name}', found '{found}'")
    return None


def check_returned(op: Operation, parent: Operation) -> Diagnostic | None:
    """Whether a return-like terminator has operands of the types that its parent gives."""
    signature = parent.attributes.named.get("function_type")
    if parent.traits & SYMBOL and isinstance(signature, Signature):
        wanted = [type.key for type in signature.results]
    else:  # The body of `scf.while` yields to the loop's next round.
        values = parent.operands if parent.name == "scf.while" else parent.results
        wanted = [value.type.key for value in values]
    given = [value.type.key for value in op.operands]
    if given == wanted:
        return None
    return refusal(op, f"gives ({', '.join(given)}), but its parent needs ({', '.join(wanted)})")


def check_reference(op: Operation, symbols: Symbols) -> Diagnostic | None:
    """Whether the symbol that an operation in `DEFINITIONS` names, if any, is in `symbols`."""
    attribute, kind = DEFINITIONS[op.name].refers_to or ("", "")
    symbol = op.attributes.named.get(attribute)
    if not isinstance(symbol, SymbolRef):
        return None
    if symbol.name in symbols and symbols[symbol.name].name == kind:
        return None
    return refusal(op, f"'{symbol.name}' does not reference a valid '{kind}'")


def _parent(op: Operation, parent: Operation | None) -> str | None:
    allowed = DEFINITIONS[op.name].parents if op.name in DEFINITIONS else ()
    if not allowed or parent is None or parent.name in allowed:
        return None
    return f"expects parent op {'to be one of ' * (len(allowed) > 1)}'{', '.join(allowed)}'"


def _blocks(op: Operation) -> str | None:
    if op.traits & SYMBOL_TABLE and len(op.regions) != 1:
        return "requires one region"
    for index, region in enumerate(op.regions):
        if not region:
            if (op.name, index) not in OPTIONAL_REGIONS or (index and op.results):
                return f"expects region #{index} to have a block"
        elif region[0].arguments and op.name in NO_REGION_ARGUMENTS:
            return f"region #{index} should have no arguments"
        elif op.traits & SINGLE_BLOCK:
            if len(region) > 1:
                return f"expects region #{index} to have 0 or 1 blocks"
            if not region[0].operations and not op.traits & GRAPH:
                return "expects a non-empty block"
    return None


def _shape(op: Operation) -> str | None:
    if len(op.regions) != 1:
        return "requires one region"
    if op.results:
        return "requires zero results"
    return "requires zero operands" if op.operands else None


def _module(op: Operation) -> str | None:
    (body,) = op.regions
    if body and body[0].arguments:
        return "region should have no arguments"
    if len(body) > 1:
        return "expects region #0 to have 0 or 1 blocks"
    if not body:
        return "region #0 ('bodyRegion') failed to verify constraint: region with 1 blocks"
    for name in sorted(op.attributes.named):
        if "." not in name and name not in ("sym_name", "sym_visibility"):
            return f"can only contain attributes with dialect-prefixed names, found: '{name}'"
    return None


def _function(op: Operation) -> str | None:
    if not isinstance(op.attributes.named.get("function_type"), Signature):
        return "requires attribute 'function_type'"
    return None


def _symbol(op: Operation, parent: Operation | None) -> str | None:
    if not op.traits & SYMBOL or (op.symbol is None and op.name == MODULE):
        return None
    if op.symbol is None:
        return "requires attribute 'sym_name'"
    visibility = op.attributes.named.get("sym_visibility", "public")
    if visibility not in ("public", "private", "nested"):
        return (
            'visibility expected to be one of ["public", "private", "nested"], '
            f'but got "{visibility}"'
        )
    if visibility == "public" and op.name == FUNCTION and not op.regions[0]:
        return "symbol declaration cannot have public visibility"
    if parent is not None and parent.traits and not parent.traits & SYMBOL_TABLE:
        return "symbol's parent must have the SymbolTable trait"
    return None


def _signature(op: Operation) -> str | None:
    signature = op.attributes.named["function_type"]
    assert isinstance(signature, Signature)
    if not op.regions[0]:
        return None
    arguments = op.regions[0][0].arguments
    if len(arguments) != len(signature.inputs):
        return (
            f"entry block must have {len(signature.inputs)} arguments to match function signature"
        )
    for index, (value, type) in enumerate(zip(arguments, signature.inputs, strict=True)):
        if value.type is not type and value.type.key != type.key:
            return (
                f"type of entry block argument #{index}('{value.type.text}') must match the type "
                f"of the corresponding argument in function signature('{type.text}')"
            )
    return None


def collect_symbols(module: Operation, first: Symbols) -> Diagnostic | None:
    """Put the first definition of each of a module's symbols in `first`. A second is an error."""
    fault = None
    for op in module.regions[0][0].operations:
        name = op.symbol
        if name is not None and first.setdefault(name, op) is not op and fault is None:
            note = Diagnostic(first[name].offset, "see existing symbol definition here")
            fault = Diagnostic(op.offset, f"redefinition of symbol named '{name}'", note)
    return fault


def check_isolation(root: Operation) -> Diagnostic | None:
    inside = {value for block in blocks_within(root.regions) for value in values_of(block)}
    regions = list(root.regions)
    while regions:
        for op in [op for block in regions.pop() for op in block.operations]:
            if not inside.issuperset(op.operands):
                note = Diagnostic(root.offset, "required by region isolation constraints")
                message = f"'{op.name}' op using value defined outside the region"
                return Diagnostic(op.offset, message, note)
            if not op.traits & ISOLATED:
                regions += op.regions
    return None
