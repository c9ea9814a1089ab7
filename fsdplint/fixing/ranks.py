"""Which of an event's rank tests lie over the place where a fix wants a new collective."""

from __future__ import annotations

import libcst as cst

from fsdplint.fixing import guards
from fsdplint.fixing.draft import Draft
from fsdplint.fixing.nodes import require
from fsdplint.fixing.tree import Tree
from fsdplint_rules.facts import At
from fsdplint_rules.places import Site


def rank_operands(draft: Draft, site: Site) -> list[cst.CSTNode]:
    """Of a whole test such as `rank == 0 and due`, those operands that speak of the rank."""
    _, test = draft.find(site)
    found = guards.operands(test)
    return found if len(found) == 1 else [each for each in found if guards.mentions_rank(each)] or [test]


def guards_over(draft: Draft, tree: Tree, node: cst.CSTNode, at: At) -> list[cst.CSTNode]:
    """Those in the node's own function. Raises `Unfit` if one elsewhere may keep a rank from that function."""
    scope = tree.scope(node)
    over = [each for test in guards.tests_over(tree, node) for each in guards.operands(test.node)]
    stack = [_scope(draft, site) for site in (*at.chain, at.site) if site] if at.guards else []
    known: list[cst.CSTNode] = []
    for site in at.guards:
        home = _scope(draft, site)
        guard_tree, guard = draft.find(site)
        decorates = any(isinstance(parent, cst.Decorator) for _, parent in guard_tree.ascent(guard))
        require(scope in stack and (home in stack[stack.index(scope) + 1 :] or (home is scope and not decorates)))
        require(home is scope or home not in stack[: stack.index(scope)])
        known += rank_operands(draft, site)
        require(all(len(guards.operands(each)) == 1 for each in known))
    found = [each for each in over if any(each is other or each.deep_equals(other) for other in known)]
    require(all(each in found for each in over if guards.mentions_rank(each)))
    require(not any(guards.mentions_rank(each) for each in getattr(scope, "decorators", ())))
    return found


def _scope(draft: Draft, site: Site) -> cst.CSTNode:
    tree, node = draft.find(site)
    return node if isinstance(node, cst.FunctionDef) else tree.scope(node)
