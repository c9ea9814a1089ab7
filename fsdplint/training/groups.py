"""Process groups and device meshes: which ranks a collective needs."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import ClassVar

from fsdplint.interpreter import contents, expressions, predicates
from fsdplint.interpreter.values import MAYBE_RANK, NONE, PLAIN, Const, Obj, RankNumber, Seq, Value, WorldSize
from fsdplint.training import backends
from fsdplint.training.handled import Handled
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import ALWAYS, Condition
from fsdplint_rules.facts import Collective
from fsdplint_rules.facts.collectives import Subgroup
from fsdplint_rules.places import Site

_GROUP = "torch.distributed.ProcessGroup"
_MESH = "torch.distributed.DeviceMesh"


@dataclass(slots=True, eq=False)
class ProcessGroup(Handled):
    tracked: ClassVar[bool] = False

    members: Subgroup | None  # None for all ranks
    backend: str | None = None
    default: bool = False


@dataclass(slots=True, eq=False)
class Mesh(ProcessGroup):
    """`members` are the ranks of all its dimensions together."""

    id: int = 0  # shared with its slices
    dimensions: tuple[tuple[Hashable, Subgroup | None], ...] = ()  # by name, and by position; empty if not known

    def along(self, run: Trace, dimension: Value | None) -> Subgroup | None:
        if dimension is None:
            return self.members
        key = predicates.key_of(run, dimension)
        return dict(self.dimensions).get(key, Subgroup(run.key((self.id, key)), has_main=True))

    def item(self, run: Trace, holder: Obj, key: Value, site: Site) -> Value:
        members = self.along(run, key)
        return _value(run, Mesh(members, self.backend, id=self.id, dimensions=(((0,), members), *self._named())))

    def _named(self) -> list[tuple[Hashable, Subgroup | None]]:
        return [each for each in self.dimensions if isinstance(each[0], tuple) and isinstance(each[0][0], str)]


def _value(run: Trace, role: ProcessGroup, exists: bool = True) -> Obj:
    kind = _MESH if isinstance(role, Mesh) else _GROUP
    return Obj(run.number(), kind=kind, role=role, built=exists, born=run.pc)


def _role(value: Value | None) -> ProcessGroup | None:
    return value.role if isinstance(value, Obj) and isinstance(value.role, ProcessGroup) else None


def shards_nothing(mesh: Value | None) -> bool:
    """`fully_shard` shards along the second of two dimensions, and replicates along the first."""
    role = _role(mesh)
    members = dict(role.dimensions).get((1,)) if isinstance(role, Mesh) else None
    return members is not None and members.size == 1


def is_default(value: Value | None) -> bool:
    role = _role(value)
    return value is None or (role is not None and role.default)


def backend_of(run: Trace, group: Value | None) -> str | None:
    role = _role(group)
    return run.backend if is_default(group) else role.backend if role else None


def whole_job(run: Trace, group: Value | None) -> Condition:
    """When a group argument means all ranks."""

    def is_everyone(option: Value) -> Condition:
        if role := _role(option):
            return predicates.known(role.members is None)
        if isinstance(option, Obj) and option.optional:
            return predicates.compare(run, "is", option, NONE)
        return predicates.known(isinstance(option, Const) and option.value is None)

    return ALWAYS if group is None else predicates.over(run, group, is_everyone)


def _members(run: Trace, group: Value) -> Subgroup:
    role = _role(group)
    # One from outside may join rank 0 with the processes of another job, such as an inference server's.
    return (role and role.members) or Subgroup(run.key(("group", predicates.key_of(run, group))), has_main=False)


def rank_in(run: Trace, group: Value) -> Obj:
    return _rank_among(run, _members(run, group))


def _rank_among(run: Trace, members: Subgroup) -> Obj:
    run.subgroups[members.id] = members
    return Obj(run.key(("rank in", members.id)), "group rank", MAYBE_RANK)


def size_of(run: Trace, group: Value) -> Value:
    return _size(run, _members(run, group))


def _size(run: Trace, members: Subgroup) -> Value:
    return Const(members.size) if members.size else expressions.derived(run, f"size of {members.id}")


def on_subgroup(run: Trace, event: Collective, group: Value) -> Collective | None:
    """What a collective is on a group that need not hold all ranks."""
    members = _members(run, group)
    if members.size == 1:
        return None
    if by_member := _by_member(run, event.at.when, members):
        return replace(event, at=replace(event.at, when=by_member), group=members, by_group_rank=True)
    return replace(event, group=members) if _role(group) else Collective(event.at, "?")


def on_all_ranks(run: Trace, event: Collective) -> Collective:
    """A test of the rank within a subgroup splits the whole job too."""
    known = [members for members in run.subgroups.values() if members.has_main and members.size != 1]
    for members in () if event.at.when.by_rank else known:
        if by_member := _by_member(run, event.at.when, members):
            assumed = () if members.size else ("the group whose rank is tested has more than one member",)
            return replace(event, at=replace(event.at, when=by_member, assumptions=(*event.at.assumptions, *assumed)))
    return event


def _by_member(run: Trace, when: Condition, members: Subgroup) -> Condition | None:
    """The stand-in ranks play the members of a group: rank 0 its first, and the others the rest."""
    if not any(test.may_hide_rank for test in when.tests):
        return None
    rank, zero = _rank_among(run, members), Const(0)
    is_set, is_none = predicates.truth(run, rank), predicates.compare(run, "is", rank, NONE)
    is_zero, is_above = predicates.compare(run, "==", rank, zero), predicates.compare(run, ">", rank, zero)
    first, others = when.given(is_zero & ~is_above & ~is_none), when.given(is_set & is_above)
    by_member = (predicates.first("global") & first) | (~predicates.first("global") & others)
    return by_member if first is not others and by_member.possible else None


@effect
def default_group(run: Trace, call: Invocation) -> Value:
    return _value(run, ProcessGroup(None, default=True), exists=False)


@effect
def group(run: Trace, call: Invocation) -> Value:
    ranks, backend = call.get("ranks"), call.get("backend")
    members = None if ranks is None else Subgroup(run.number(), distinct=True)
    if members and (numbers := _constants(run, ranks)) and None not in numbers:
        members = replace(members, size=len(numbers), has_main=0 in numbers)
    if run.world_size != 1 and predicates.decided(run, call.get("members_only"), False) is False:
        # Torch names groups by counting them, so the ranks outside a group must make it too.
        run.assumed += ["the ranks make another group later"] if members and members.size == 1 else []
        if members is None or not any(test.may_hide_rank for test in run.pc.tests):
            run.emit(Collective(run.at(call.site), "new_group", call.name, blocks_host=False))
    return _value(run, ProcessGroup(members, backends.name_of(backend) if backend else run.backend))


def _constants(run: Trace, sequence: Value | None) -> list[object]:
    """With None for each element that is not known, and empty if the length is not."""
    slots = sequence.slots if isinstance(sequence, Seq) and not sequence.open else []
    return [value.value if isinstance(value := run.narrow(slot.value), Const) else None for slot in slots]


@effect
def mesh(run: Trace, call: Invocation) -> Value:
    identity, shape = run.number(), call.get("shape")
    sizes, names = _constants(run, shape), _constants(run, call.get("names"))
    dimensions: list[tuple[Hashable, Subgroup | None]] = []
    for position, size in enumerate(sizes):
        members: Subgroup | None = Subgroup(run.number(), size if isinstance(size, int) else None, True, distinct=True)
        is_world = isinstance(shape, Seq) and isinstance(run.narrow(shape.slots[position].value), WorldSize)
        if is_world or (size != 1 and sizes.count(1) == len(sizes) - 1):
            members = None
        dimensions += [((key,), members) for key in (position, *names[position : position + 1]) if key is not None]
    return _value(run, Mesh(None, run.backend, id=identity, dimensions=tuple(dimensions)))


@effect
def along_mesh(run: Trace, call: Invocation) -> Value:
    """The group, this rank's place or the size along one dimension."""
    role = _role(call.receiver)
    if not isinstance(role, Mesh):
        identity = run.key(("group", predicates.key_of(run, call.receiver or NONE)))
        role = Mesh(Subgroup(identity, has_main=True), id=identity)
    members = role.along(run, call.get("dimension"))
    if call.option("gives") == "group":
        return _value(run, ProcessGroup(members, role.backend))
    if call.option("gives") == "size":
        return Const(1) if run.world_size == 1 else _size(run, members) if members else WorldSize()
    if run.world_size == 1 or (members and members.size == 1):
        return Const(0)
    return _rank_among(run, members) if members else RankNumber("global")


@effect
def coordinate(run: Trace, call: Invocation) -> Value:
    return contents.holding(run.unknown(MAYBE_RANK, "coordinate"), PLAIN)
