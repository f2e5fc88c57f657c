"""Formulas: numbers, cells, + - * /, SUM(A1:B9), IF(test, yes, no), IFERROR(value, fallback)."""

import ast
import operator

from .refs import inside

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


class CellError(Exception):
    pass


def evaluate(text, sheet):
    def visit(node):
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return sheet.read(node.id)
        if isinstance(node, ast.BinOp):
            try:
                return OPERATORS[type(node.op)](visit(node.left), visit(node.right))
            except ZeroDivisionError:
                raise CellError("#DIV/0!") from None
        function, args = node.func.id, node.args
        if function == "SUM":
            names = [name for name in sorted(sheet.cells) if inside(name, args[0].id, args[1].id)]
            return sum(sheet.read(name) for name in names)
        if function == "IF":
            return visit(args[1] if visit(args[0]) else args[2])
        if function == "IFERROR":
            try:
                return visit(args[0])
            except CellError:
                return visit(args[1])
        raise CellError("#NAME?")

    return visit(ast.parse(text[1:].replace(":", ","), mode="eval").body)
