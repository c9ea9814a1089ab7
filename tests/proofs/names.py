"""Finds the names that belong to a program, so that no library, config or launcher would miss them if they changed."""

import builtins
import re
from dataclasses import dataclass

import libcst as cst
import libcst.matchers as m

_CALLED_BY_LIBRARIES = {"state_dict", "load_state_dict"}
_OPTION = m.Call(m.Attribute(attr=m.Name("add_argument")), [m.Arg(m.SimpleString()), m.ZeroOrMore()])


@dataclass(frozen=True)
class OwnName:
    nodes: list  # wherever it is written
    neighbours: set  # the names that it must not become

    def renamed(self, name):
        """How to change each node."""

        def change(node):
            return node.with_changes(value=name if isinstance(node, cst.Name) else f'"--{name}"')

        return dict.fromkeys(self.nodes, change)


def own_names(trees, other_texts):
    """`trees` are its Python files by name, and `other_texts` the rest."""
    program = _Program(trees, other_texts)
    return [*program.members(), *program.options(), *program.variables()]


class _Program:
    def __init__(self, trees, other_texts):
        self.nodes = [node for tree in trees.values() for node in _descendants(tree)]
        self.modules = {file.removesuffix(".py") for file in trees}
        self.attributes = self.of(cst.Attribute)
        self.keywords = [argument.keyword for argument in self.of(cst.Arg) if argument.keyword]
        self.in_files = _words(other_texts)
        self.in_strings = _words(node.value for node in self.of(cst.SimpleString) if " " not in node.value)
        self.classes = self.of(cst.ClassDef)
        self.plain = [cls for cls in self.classes if not cls.bases and not self._is_a_base(cls)]
        self.methods = [each for cls in self.classes for each in cls.body.body if isinstance(each, cst.FunctionDef)]

    def of(self, kind):
        return [node for node in self.nodes if isinstance(node, kind)]

    def members(self):
        """The methods and attributes of classes without bases, where every use is seen to be on such an object."""
        for cls in self.plain:
            inside = set(_descendants(cls))
            methods = [method.name for method in self.methods if method in inside]
            on_self = [each for each in self.attributes if each in inside and m.matches(each.value, m.Name("self"))]
            written = [target.target.attr for target in self.of(cst.AssignTarget) if target.target in on_self]
            taken = {name.value for name in (*methods, *(each.attr for each in on_self))}
            fields = {name.value for line in cls.body.body for name in _assigned_by(line)}
            for name in dict.fromkeys(name.value for name in (*methods, *written)):
                uses = [each for each in self.attributes if each.attr.value == name]
                certain = all(each in on_self or self._is_instance(each.value, cls) for each in uses)
                foreign = name.startswith("__") or name in _CALLED_BY_LIBRARIES | self.in_strings | fields
                if uses and certain and not foreign:
                    defined = [each for each in methods if each.value == name]
                    yield OwnName([*defined, *(each.attr for each in uses)], taken | fields)

    def options(self):
        flags = [call.args[0].value for call in self.of(cst.Call) if m.matches(call, _OPTION)]
        names = [flag.evaluated_value.lstrip("-").replace("-", "_") for flag in flags]
        elsewhere = self.in_files | {each.evaluated_value for each in self.of(cst.SimpleString)}
        for name in dict.fromkeys(names):
            uses = [each for each in self.attributes if each.attr.value == name]
            if name not in elsewhere and all(_last_name(each.value).endswith("args") for each in uses):
                declared = [flag for flag, other in zip(flags, names, strict=True) if other == name]
                if all(flag.evaluated_value.startswith("--") for flag in declared):
                    yield OwnName([*declared, *(each.attr for each in uses)], set(names))

    def variables(self):
        """Functions, classes, parameters and variables. A name changes in all scopes at once."""
        elsewhere = {*self.keywords, *(each.attr for each in self.attributes), *(each.name for each in self.methods)}
        names = [name for name in self.of(cst.Name) if name not in elsewhere]
        defined = [each.name for each in self.of(cst.FunctionDef | cst.ClassDef) if each not in self.methods]
        bound = [name for line in self.of(cst.SimpleStatementLine) for name in _assigned_by(line)]
        bound += [each.target for each in self.of(cst.For | cst.CompFor) if isinstance(each.target, cst.Name)]
        bound += [parameter.name for parameter in self.of(cst.Param)]
        taken, fixed = {name.value for name in names}, self._fixed(names)
        for name in dict.fromkeys(name.value for name in (*defined, *bound)):
            if name not in fixed and not name.startswith("__"):
                yield OwnName([each for each in names if each.value == name], taken)

    def _fixed(self, names):
        fixed = {"self", "cls", *dir(builtins), *self.modules, *self.in_files}
        fixed |= self.in_strings & {each.name.value for each in self.of(cst.FunctionDef | cst.ClassDef)}
        fixed |= {each.attr.value for each in self.attributes if _last_name(each.value) in self.modules}
        fixed |= {name.value for cls in self.classes for line in cls.body.body for name in _assigned_by(line)}
        fixed |= {_last_name(each.decorator.value) for each in self.of(cst.Decorator) if _is_setter(each)}
        for statement in self.of(cst.Import | cst.ImportFrom):
            if not (isinstance(statement, cst.ImportFrom) and _last_name(statement.module) in self.modules):
                fixed |= {name.value for name in m.findall(statement, m.Name())}
        # A library may pass arguments by name to whatever it is handed, and may record those of a constructor.
        called = {call.func for call in self.of(cst.Call)}
        keywords = {keyword.value for keyword in self.keywords}
        for function in self.of(cst.FunctionDef | cst.Lambda):
            parameters = {each.name.value for each in m.findall(function.params, m.Param())}
            if isinstance(function, cst.Lambda) or function.decorators:
                direct = False
            elif function in self.methods:
                direct = any(function in cls.body.body for cls in self.plain)
                direct &= function.name.value not in _CALLED_BY_LIBRARIES
            else:
                uses = {name for name in names if name.value == function.name.value} - {function.name}
                uses -= {alias.name for alias in self.of(cst.ImportAlias)}
                direct = bool(uses) and uses <= called
            fixed |= parameters & keywords if direct else parameters
        return fixed

    def _is_a_base(self, cls):
        return any(_last_name(base.value) == cls.name.value for other in self.classes for base in other.bases)

    def _is_instance(self, expression, cls):
        built = m.Call(m.Name(cls.name.value))
        if not isinstance(expression, cst.Name):
            return m.matches(expression, built)
        assignments = m.Assign([m.AssignTarget(m.Name(expression.value))])
        values = [each.value for each in self.of(cst.Assign) if m.matches(each, assignments)]
        return bool(values) and all(m.matches(value, built) for value in values)


def _descendants(node):
    yield node
    for child in node.children:
        yield from _descendants(child)


def _assigned_by(line):
    statements = line.body if isinstance(line, cst.SimpleStatementLine) else ()
    targets = [each.target for statement in statements for each in getattr(statement, "targets", ())]
    targets += [statement.target for statement in statements if isinstance(statement, cst.AnnAssign)]
    targets += [each.value for target in targets for each in getattr(target, "elements", ())]
    return [target for target in targets if isinstance(target, cst.Name)]


def _is_setter(decorator):
    return m.matches(decorator.decorator, m.Attribute(attr=m.Name("setter")))


def _last_name(expression):
    name = expression.attr if isinstance(expression, cst.Attribute) else expression
    return name.value if isinstance(name, cst.Name) else ""


def _words(texts):
    """`--keep-last` counts as `keep_last`."""
    return {word.strip("-").replace("-", "_") for text in texts for word in re.findall(r"[\w-]+", text)}
