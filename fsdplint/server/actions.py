"""Code actions: a finding's fix, ignoring it, and all safe fixes in a file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from lsprotocol import types

from fsdplint.diagnostics import Diagnostic
from fsdplint.fixing.apply import Fixed
from fsdplint.fixing.changes import changed_text
from fsdplint.project.documents import Documents
from fsdplint.reports.suppressions import ignore_edit
from fsdplint.server.views import View

QUICK_FIX = "quickfix"
FIX_ALL = "source.fixAll.fsdplint"
_NOT_BY_COMMENT = ("FSDP001", "FSDP002")
_Edits = Mapping[str, Sequence[types.TextEdit]]  # by file


class Actions:
    def __init__(self, view: View, *, versioned: bool) -> None:
        """`versioned` says that the editor can refuse an edit which was made for an older text."""
        self._view, self._snapshot, self._versioned = view, view.snapshot, versioned

    def offer(self, file: str, where: types.Range, only: Sequence[str] | None) -> Iterator[types.CodeAction]:
        if self._snapshot.is_stale(file):
            return
        findings = self._snapshot.with_repairs(file)
        if _is_wanted(QUICK_FIX, only):
            near = [
                found
                for found in findings
                if found.span.row - 1 <= where.end.line and where.start.line <= found.span.end_row - 1
            ]
            yield from filter(None, map(self._repair, near))
            yield from filter(None, map(self._ignore, near))
        if _is_wanted(FIX_ALL, only) and any(found.repair and found.repair.safe for found in findings):
            edits = self._edits(self._snapshot.fix(file))
            if edits:
                yield types.CodeAction("fsdplint: Apply all safe fixes", FIX_ALL, edit=self._workspace_edit(edits))

    def _repair(self, found: Diagnostic) -> types.CodeAction | None:
        if found.repair is None or not (edits := self._edits(self._snapshot.fix(found.file, found))):
            return None
        title = f"{found.code}{'' if found.repair.safe else ' (unsafe)'}: {found.repair.message}"
        return self._quick_fix(title, found, edits, preferred=found.repair.safe)

    def _ignore(self, found: Diagnostic) -> types.CodeAction | None:
        document = Documents(self._snapshot.overlay).get(found.file)
        if found.code in _NOT_BY_COMMENT or not document or not (edit := ignore_edit(document, found)):
            return None
        edits = {edit.file: [types.TextEdit(self._view.range(edit.file, edit.span), edit.content)]}
        return self._quick_fix(f"{found.code}: Ignore on this line", found, edits, preferred=False)

    def _quick_fix(self, title: str, found: Diagnostic, edits: _Edits, *, preferred: bool) -> types.CodeAction:
        diagnostics, edit = [self._view.diagnostic(found)], self._workspace_edit(edits)
        return types.CodeAction(title, QUICK_FIX, diagnostics=diagnostics, is_preferred=preferred, edit=edit)

    def _edits(self, fixed: Fixed) -> _Edits:
        """Nothing, unless every file that changes reads in the editor as it did to the fixer."""
        edits = {}
        for change in fixed.changes:
            (before, after), text = changed_text(change), self._view.text(change.file)
            if before != "".join(text.lines):
                return {}
            edits[change.file] = list(text.edits_to(after))
        return edits

    def _workspace_edit(self, edits: _Edits) -> types.WorkspaceEdit:
        view = self._view
        if not self._versioned:
            return types.WorkspaceEdit(changes={view.uri(file): each for file, each in edits.items()})
        changes = [
            types.TextDocumentEdit(
                types.OptionalVersionedTextDocumentIdentifier(uri=view.uri(file), version=view.version(file)), each
            )
            for file, each in edits.items()
        ]
        return types.WorkspaceEdit(document_changes=changes)


def _is_wanted(kind: str, only: Sequence[str] | None) -> bool:
    return not only or any(kind == asked or kind.startswith(f"{asked}.") for asked in map(_name, only))


def _name(kind: str) -> str:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind
