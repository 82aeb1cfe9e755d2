"""What MLIR 19 declares of the operations of its common dialects, as far as structure goes.

An operation of any other dialect is unregistered: it may be a terminator, and a region of one block
in it is a graph region, in which any order is valid.
"""

from typing import NamedTuple

# The traits are small integers and not an `enum.Flag`. Those are immortal, so without the GIL the
# verifier's threads do not contend for a reference count at every operation.
REGISTERED = 1  # Without another trait: no terminator, and its regions are in SSA form.
TERMINATOR = 2
ISOLATED = 4  # from above
GRAPH = 8  # Its region is a graph region, and needs no terminator.
SINGLE_BLOCK = 16
SYMBOL = 32
SYMBOL_TABLE = 64
RETURN_LIKE = 128  # Its operands become the results of its parent.
DEFINED = 256  # It is in `DEFINITIONS`. The verifier passes quickly over all others.


class Definition(NamedTuple):
    traits: int
    # The operations that it may be directly inside. If none is named, any.
    parents: tuple[str, ...] = ()
    # The terminator of each region. The last one holds for any further regions.
    terminators: tuple[str, ...] = ()
    # The one kind of operation that its region holds, if there is only one.
    holds: str | None = None
    # An attribute that names a symbol, and the kind of operation that must define the symbol.
    refers_to: tuple[str, str] | None = None


def _terminator(*parents: str) -> Definition:
    return Definition(TERMINATOR, parents)


def _return(*parents: str) -> Definition:
    return Definition(TERMINATOR | RETURN_LIKE, parents)


def _ends_in(*terminators: str) -> Definition:
    return Definition(SINGLE_BLOCK, terminators=terminators)


_DIALECTS = ("affine", "arith", "builtin", "cf", "func", "gpu", "memref", "scf", "tensor")
DEFINITIONS = {
    "builtin.module": Definition(ISOLATED | GRAPH | SYMBOL | SYMBOL_TABLE),
    "func.func": Definition(ISOLATED | SYMBOL),
    "func.return": _return("func.func"),
    "func.call": Definition(0, refers_to=("callee", "func.func")),
    "func.constant": Definition(0, refers_to=("value", "func.func")),
    "cf.br": _terminator(),
    "cf.cond_br": _terminator(),
    "cf.switch": _terminator(),
    "scf.for": _ends_in("scf.yield"),
    "scf.if": _ends_in("scf.yield"),
    "scf.index_switch": _ends_in("scf.yield"),
    "scf.while": _ends_in("scf.condition", "scf.yield"),
    "scf.yield": _return(
        "scf.execute_region", "scf.for", "scf.if", "scf.index_switch", "scf.while"
    ),
    "scf.condition": _terminator("scf.while"),
    "scf.forall": _ends_in("scf.forall.in_parallel"),
    "scf.forall.in_parallel": Definition(
        TERMINATOR | GRAPH | SINGLE_BLOCK, ("scf.forall",), holds="tensor.parallel_insert_slice"
    ),
    "tensor.parallel_insert_slice": Definition(0, ("scf.forall.in_parallel",)),
    "scf.parallel": _ends_in("scf.reduce"),
    "scf.reduce": Definition(TERMINATOR | SINGLE_BLOCK, ("scf.parallel",), ("scf.reduce.return",)),
    "scf.reduce.return": _terminator("scf.reduce"),
    "affine.for": _ends_in("affine.yield"),
    "affine.if": _ends_in("affine.yield"),
    "affine.parallel": _ends_in("affine.yield"),
    "affine.yield": _return("affine.for", "affine.if", "affine.parallel"),
    "memref.global": Definition(SYMBOL),
    "memref.get_global": Definition(0, refers_to=("name", "memref.global")),
    "memref.alloca_scope": _ends_in("memref.alloca_scope.return"),
    "memref.alloca_scope.return": _return("memref.alloca_scope"),
    "memref.generic_atomic_rmw": _ends_in("memref.atomic_yield"),
    "memref.atomic_yield": _terminator("memref.generic_atomic_rmw"),
    "tensor.generate": _ends_in("tensor.yield"),
    "tensor.pad": _ends_in("tensor.yield"),
    "tensor.yield": _terminator("tensor.generate", "tensor.pad"),
    "gpu.module": Definition(
        ISOLATED | SINGLE_BLOCK | SYMBOL | SYMBOL_TABLE, terminators=("gpu.module_end",)
    ),
    "gpu.module_end": _terminator("gpu.module"),
    "gpu.binary": Definition(SYMBOL),
    "gpu.func": Definition(ISOLATED | SYMBOL, ("gpu.module",)),
    "gpu.return": _return("gpu.func"),
    "gpu.terminator": _terminator("gpu.launch"),
    "gpu.all_reduce": Definition(ISOLATED),
    "gpu.yield": _terminator(),
}
# The regions that may have no block: a declaration's body, and an `else` that yields nothing.
OPTIONAL_REGIONS = {("func.func", 0), ("gpu.all_reduce", 0), ("scf.if", 1), ("affine.if", 1)}
NO_REGION_ARGUMENTS = {"scf.if", "scf.execute_region", "affine.if", "memref.alloca_scope"}


def traits_of(name: str) -> int:
    if name in DEFINITIONS:
        return REGISTERED | DEFINED | DEFINITIONS[name].traits
    dialect, dot, _ = name.partition(".")
    return REGISTERED if dot and dialect in _DIALECTS else 0
