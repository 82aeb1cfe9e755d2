"""The printer of MLIR's generic syntax."""

import itertools
from collections.abc import Sequence

from repro.compiler._ir import Block, File, Operation, Region, Value, blocks_within
from repro.compiler._source import escape


def print_file(file: File) -> str:
    """Values and blocks are numbered afresh, since a moved name could clash with another."""
    printer = _Printer(file.module)
    printer.operation(file.module, "")
    return "\n".join([*file.aliases, *printer.lines, *file.metadata, ""])


def quote(name: str) -> str:
    return '"' + escape(name.replace("\\", "\\\\").replace('"', "\\22")) + '"'


def _types(values: Sequence[Value]) -> str:
    return ", ".join([value.type.text for value in values])


class _Printer:
    def __init__(self, root: Operation) -> None:
        self.lines: list[str] = []
        self._names: dict[Value | Block, str] = {}
        results, arguments = itertools.count(), itertools.count()
        for block in blocks_within([[Block(operations=[root])]]):
            for value in block.arguments:
                self._names[value] = f"%arg{next(arguments)}"
            for op in block.operations:
                if len(op.results) == 1:
                    self._names[op.results[0]] = f"%{next(results)}"
                elif op.results:
                    group = next(results)
                    self._names.update((v, f"%{group}#{i}") for i, v in enumerate(op.results))

    def _list(self, named: Sequence[Value | Block]) -> str:
        return ", ".join([self._names[each] for each in named])

    def operation(self, op: Operation, indent: str) -> None:
        line = indent
        if op.results:
            line += self._names[op.results[0]].replace("#0", f":{len(op.results)}") + " = "
        line += f"{quote(op.name)}({self._list(op.operands)})"
        if op.successors:
            line += f"[{self._list(op.successors)}]"
        if op.attributes.properties:
            line += " " + op.attributes.properties
        for index, region in enumerate(op.regions):
            self.lines.append(line + (", {" if index else " ({"))
            self._region(region, indent)
            line = indent + "}"
        if op.regions:
            line += ")"
        if op.attributes.dictionary:
            line += " " + op.attributes.dictionary
        results = _types(op.results)
        if len(op.results) != 1 or results.startswith("("):
            results = f"({results})"
        self.lines.append(f"{line} : ({_types(op.operands)}) -> {results} {op.location}".rstrip())

    def _region(self, region: Region, indent: str) -> None:
        self._names.update((block, f"^bb{index}") for index, block in enumerate(region))
        targets = {
            target for block in region for op in block.operations for target in op.successors
        }
        for index, block in enumerate(region):
            if block.arguments:
                arguments = ", ".join(
                    f"{self._names[value]}: {value.type.text} {value.location}".rstrip()
                    for value in block.arguments
                )
                self.lines.append(f"{indent}^bb{index}({arguments}):")
            elif index or not block.operations or block in targets:
                self.lines.append(f"{indent}^bb{index}:")
            for op in block.operations:
                self.operation(op, indent + "  ")
