"""What the two known operations demand of themselves, in MLIR's words and order."""

from repro.compiler._ir import (
    FUNCTION,
    KNOWN,
    MODULE,
    Operation,
    Signature,
    blocks_within,
    values_of,
)
from repro.compiler._source import Diagnostic


def check_known(op: Operation, parent: Operation | None) -> Diagnostic | None:
    fault = (
        _shape(op)
        or (_module(op) if op.name == MODULE else _function(op))
        or _symbol(op, parent)
        or (_signature(op) if op.name == FUNCTION else None)
    )
    return Diagnostic(op.offset, f"'{op.name}' op {fault}") if fault else None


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
    return "requires attribute 'sym_name'" if op.symbol is None else None


def _symbol(op: Operation, parent: Operation | None) -> str | None:
    if op.symbol is None:
        return None
    visibility = op.attributes.named.get("sym_visibility", "public")
    if visibility not in ("public", "private", "nested"):
        return (
            'visibility expected to be one of ["public", "private", "nested"], '
            f'but got "{visibility}"'
        )
    if visibility == "public" and not op.regions[0]:
        return "symbol declaration cannot have public visibility"
    if parent is not None and parent.name == FUNCTION:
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


def check_symbols(module: Operation) -> Diagnostic | None:
    first: dict[str, Operation] = {}
    for op in module.regions[0][0].operations:
        name = op.symbol
        if name is not None and first.setdefault(name, op) is not op:
            note = Diagnostic(first[name].offset, "see existing symbol definition here")
            return Diagnostic(op.offset, f"redefinition of symbol named '{name}'", note)
    return None


def check_isolation(root: Operation) -> Diagnostic | None:
    inside = {value for block in blocks_within(root.regions) for value in values_of(block)}
    regions = list(root.regions)
    while regions:
        for op in [op for block in regions.pop() for op in block.operations]:
            if not inside.issuperset(op.operands):
                note = Diagnostic(root.offset, "required by region isolation constraints")
                message = f"'{op.name}' op using value defined outside the region"
                return Diagnostic(op.offset, message, note)
            if op.name not in KNOWN:
                regions += op.regions
    return None
