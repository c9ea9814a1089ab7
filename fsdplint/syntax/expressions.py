"""Lowers LibCST's expressions. A walk by hand, as a visitor would cost more than the parse."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from fsdplint.syntax import ir

OPERATORS = {
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "FloorDivide": "//",
    "Modulo": "%",
    "Power": "**",
    "LeftShift": "<<",
    "RightShift": ">>",
    "BitOr": "|",
    "BitAnd": "&",
    "BitXor": "^",
    "MatrixMultiply": "@",
    "Equal": "==",
    "NotEqual": "!=",
    "LessThan": "<",
    "LessThanEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanEqual": ">=",
    "In": "in",
    "NotIn": "not in",
    "Is": "is",
    "IsNot": "is not",
}
_SINGLETONS = {"True": True, "False": False, "None": None}
_NAMED = (ir.Name, ir.Attribute)
_KINDS = {"ListComp": "list", "SetComp": "set", "GeneratorExp": "generator"}


class Expressions:
    """Numbers nodes from `base` on; `nodes[n]` is the syntax that got the number `base + n`."""

    def __init__(self, base: int) -> None:
        self.base = base
        self.nodes: list[cst.CSTNode] = []
        self.words: list[str] = []
        self.calls: list[str] = []
        self.yields = False

    def number(self, node: cst.CSTNode) -> int:
        self.nodes.append(node)
        return self.base + len(self.nodes) - 1

    def word(self, name: cst.Name) -> str:
        self.words.append(name.value)
        return name.value

    def expr(self, node: cst.CSTNode) -> ir.Expr:
        return _LOWERINGS.get(type(node).__name__, Expressions._unknown)(self, node)

    def optional(self, node: cst.CSTNode | None) -> ir.Expr | None:
        return None if node is None else self.expr(node)

    def annotation(self, node: cst.Annotation | None) -> ir.Expr | None:
        return None if node is None else self.expr(node.annotation)

    def parameters(self, node: cst.Parameters) -> tuple[ir.Parameter, ...]:
        kinds: list[tuple[object, str]] = [(each, "positional") for each in (*node.posonly_params, *node.params)]
        kinds += [(node.star_arg, "*"), *((each, "keyword") for each in node.kwonly_params), (node.star_kwarg, "**")]
        return tuple(
            ir.Parameter(
                self.number(p), self.word(p.name), kind, self.optional(p.default), self.annotation(p.annotation)
            )
            for p, kind in kinds
            if type(p) is cst.Param
        )

    def arguments(self, nodes: Sequence[cst.Arg]) -> tuple[tuple[ir.Expr, ...], tuple[tuple[str | None, ir.Expr], ...]]:
        args: list[ir.Expr] = []
        keywords: list[tuple[str | None, ir.Expr]] = []
        for arg in nodes:
            if arg.keyword is not None:
                keywords.append((self.word(arg.keyword), self.expr(arg.value)))
            elif arg.star == "**":
                keywords.append((None, self.expr(arg.value)))
            else:
                args.append(ir.Starred(self.number(arg), self.expr(arg.value)) if arg.star else self.expr(arg.value))
        return tuple(args), tuple(keywords)

    def _unknown(self, node: cst.CSTNode) -> ir.Expr:
        return ir.Other(self.number(node), "ellipsis" if isinstance(node, cst.Ellipsis) else "unknown", ())

    def _name(self, node: cst.Name) -> ir.Expr:
        if node.value in _SINGLETONS:
            return ir.Constant(self.number(node), _SINGLETONS[node.value])
        return ir.Name(self.number(node), self.word(node))

    def _attribute(self, node: cst.Attribute) -> ir.Expr:
        return ir.Attribute(self.number(node), self.expr(node.value), self.word(node.attr))

    def _call(self, node: cst.Call) -> ir.Expr:
        number, callee = self.number(node), self.expr(node.func)
        call = ir.Call(number, callee, *self.arguments(node.args))
        if isinstance(callee, _NAMED):
            self.calls.append(callee.name)
            if callee.name == "partial" and call.args and isinstance(call.args[0], _NAMED):
                self.calls.append(call.args[0].name)
        return call

    def _number(self, node: cst.Integer | cst.Float | cst.Imaginary) -> ir.Expr:
        if isinstance(node, cst.Imaginary) or len(node.value) > 1000:  # Python refuses to print a huge integer
            return ir.Other(self.number(node), "number", ())
        return ir.Constant(self.number(node), int(node.value, 0) if type(node) is cst.Integer else float(node.value))

    def _string(self, node: cst.BaseExpression) -> ir.Expr:
        number = self.number(node)
        pieces: list[Any] = []
        while type(node) is cst.ConcatenatedString:
            pieces.append(node.left)
            node = node.right
        pieces.append(node)
        if all(type(piece) is cst.SimpleString for piece in pieces):
            values = [_literal(piece.value) for piece in pieces]
            return ir.Constant(number, values[0][:0].join(values))
        parts: list[ir.Expr] = []
        for piece in pieces:
            if type(piece) is cst.SimpleString:
                parts.append(ir.Constant(self.number(piece), _literal(piece.value)))
            else:
                parts += [self._formatted_part(part, piece) for part in piece.parts]
        return ir.Formatted(number, tuple(parts))

    def _formatted_part(self, part: Any, string: cst.FormattedString) -> ir.Expr:
        if hasattr(part, "expression"):
            if part.format_spec and getattr(part.format_spec[0], "value", "").lstrip(">").startswith("0"):
                return ir.Other(self.number(part), "padded", (self.expr(part.expression),))
            return self.expr(part.expression)
        text = part.value.replace("{{", "{").replace("}}", "}")
        if "\\" in text and "r" not in string.start.lower():
            text = _literal(f"{string.end}{text} {string.end}")[:-1]
        return ir.Constant(self.number(part), text)

    def _subscript(self, node: cst.Subscript) -> ir.Expr:
        number, value = self.number(node), self.expr(node.value)
        items = tuple(self._index(element.slice) for element in node.slice)
        if len(items) == 1 and not isinstance(node.slice[0].comma, cst.Comma):
            return ir.Subscript(number, value, items[0])
        return ir.Subscript(number, value, ir.Sequence(self.number(node), "tuple", items))

    def _index(self, node: Any) -> ir.Expr:
        if isinstance(node, cst.Slice):
            bounds = tuple(self.expr(bound) for bound in (node.lower, node.upper, node.step) if bound is not None)
            return ir.Other(self.number(node), "slice", bounds)
        return self._starred(node) if node.star else self.expr(node.value)

    def _starred(self, node: cst.StarredElement) -> ir.Expr:
        return ir.Starred(self.number(node), self.expr(node.value))

    def _inner(self, node: cst.Element | cst.Await) -> ir.Expr:
        return self.expr(node.value if isinstance(node, cst.Element) else node.expression)

    def _sequence(self, node: cst.List | cst.Tuple | cst.Set) -> ir.Expr:
        return ir.Sequence(self.number(node), type(node).__name__.lower(), tuple(map(self.expr, node.elements)))

    def _dict(self, node: cst.Dict) -> ir.Expr:
        number = self.number(node)
        return ir.Dict(
            number, tuple((self.optional(getattr(e, "key", None)), self.expr(e.value)) for e in node.elements)
        )

    def _binary(self, node: cst.BinaryOperation) -> ir.Expr:
        operator = OPERATORS[type(node.operator).__name__]
        return ir.Binary(self.number(node), operator, self.expr(node.left), self.expr(node.right))

    def _unary(self, node: cst.UnaryOperation) -> ir.Expr:
        number, value = self.number(node), self.expr(node.expression)
        if isinstance(node.operator, cst.Not):
            return ir.Not(number, value)
        if isinstance(node.operator, cst.Minus) and isinstance(value, ir.Constant):
            return ir.Constant(number, -value.value) if isinstance(value.value, int | float) else self._unknown(node)
        return ir.Other(number, "unary", (value,))

    def _comparison(self, node: cst.Comparison) -> ir.Expr:
        left = self.expr(node.left)
        pairs = []
        for target in node.comparisons:
            right = self.expr(target.comparator)
            pairs.append(ir.Compare(self.number(node), OPERATORS[type(target.operator).__name__], left, right))
            left = right
        return pairs[0] if len(pairs) == 1 else ir.Boolean(self.number(node), "and", tuple(pairs))

    def _boolean(self, node: cst.BooleanOperation) -> ir.Expr:
        number, operator = self.number(node), type(node.operator)
        operands, left = [node.right], node.left
        while isinstance(left, cst.BooleanOperation) and type(left.operator) is operator:
            operands.append(left.right)
            left = left.left
        return ir.Boolean(number, operator.__name__.lower(), tuple(map(self.expr, [left, *reversed(operands)])))

    def _conditional(self, node: cst.IfExp) -> ir.Expr:
        return ir.Conditional(self.number(node), self.expr(node.test), self.expr(node.body), self.expr(node.orelse))

    def _walrus(self, node: cst.NamedExpr) -> ir.Expr:
        if not isinstance(node.target, cst.Name):
            return self.expr(node.value)
        return ir.Walrus(self.number(node), self.word(node.target), self.expr(node.value))

    def _comprehension(self, node: Any) -> ir.Expr:
        number, clauses, clause = self.number(node), [], node.for_in
        while clause is not None:
            tests = tuple(self.expr(each.test) for each in clause.ifs)
            clauses.append(ir.Clause(self.expr(clause.target), self.expr(clause.iter), tests))
            clause = clause.inner_for_in
        if isinstance(node, cst.DictComp):
            return ir.Comprehension(number, "dict", self.expr(node.key), self.expr(node.value), tuple(clauses))
        return ir.Comprehension(number, _KINDS[type(node).__name__], None, self.expr(node.elt), tuple(clauses))

    def _lambda(self, node: cst.Lambda) -> ir.Expr:
        number, words, calls, outer_yields = self.number(node), len(self.words), len(self.calls), self.yields
        self.yields = False
        parameters = self.parameters(node.params)
        body = (ir.Return(self.number(node.body), self.expr(node.body)),)
        code = ir.Code(number, parameters, (), None, body, self.yields)
        self.yields = outer_yields
        function = ir.Function("<lambda>", frozenset(self.words[words:]), frozenset(self.calls[calls:]), lambda: code)
        return ir.Lambda(number, function)

    def _yield(self, node: cst.Yield) -> ir.Expr:
        self.yields = True
        if isinstance(node.value, cst.From):
            return ir.Other(self.number(node), "yield from", (self.expr(node.value.item),))
        return ir.Yield(self.number(node), self.optional(node.value))


def _literal(spelling: str) -> Any:
    if spelling[0] in "\"'" and "\\" not in spelling:
        quotes = 3 if spelling.startswith(spelling[0] * 3) else 1
        return spelling[quotes:-quotes]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of unknown escapes
            return ast.literal_eval(spelling)
    except (SyntaxError, ValueError):
        return spelling.encode() if "b" in spelling[:2].lower() else spelling


# By name, as the newest kinds of node are missing from older releases of LibCST.
_LOWERINGS: dict[str, Callable[[Expressions, Any], ir.Expr]] = {
    "Name": Expressions._name,
    "Attribute": Expressions._attribute,
    "Call": Expressions._call,
    "Subscript": Expressions._subscript,
    "StarredElement": Expressions._starred,
    "Dict": Expressions._dict,
    "BinaryOperation": Expressions._binary,
    "UnaryOperation": Expressions._unary,
    "Comparison": Expressions._comparison,
    "BooleanOperation": Expressions._boolean,
    "IfExp": Expressions._conditional,
    "NamedExpr": Expressions._walrus,
    "Lambda": Expressions._lambda,
    "Yield": Expressions._yield,
    **dict.fromkeys(("Integer", "Float", "Imaginary"), Expressions._number),
    **dict.fromkeys(("SimpleString", "ConcatenatedString", "FormattedString", "TemplatedString"), Expressions._string),
    **dict.fromkeys(("Element", "Await"), Expressions._inner),
    **dict.fromkeys(("List", "Tuple", "Set"), Expressions._sequence),
    **dict.fromkeys((*_KINDS, "DictComp"), Expressions._comprehension),
}
