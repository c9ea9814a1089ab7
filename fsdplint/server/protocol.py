"""The requests and notifications that the server answers."""

from __future__ import annotations

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from fsdplint import __version__
from fsdplint.server.actions import FIX_ALL, QUICK_FIX, Actions
from fsdplint.server.session import Session

_CHANGES_ELSEWHERE = (
    types.TEXT_DOCUMENT_DID_SAVE,
    types.WORKSPACE_DID_CHANGE_CONFIGURATION,
    types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
    types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS,
)


def create_server() -> LanguageServer:
    # Whole texts: pygls misplaces an incremental change after a form feed or U+2028.
    server = LanguageServer("fsdplint", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full)
    session = Session(server)
    _follow_changes(server, session)
    _answer_requests(server, session)
    return server


def _follow_changes(server: LanguageServer, session: Session) -> None:
    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        # Editors differ in whether they watch files, and most would also report each shard of a running job.
        session.start_polling()

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def did_open(params: types.DidOpenTextDocumentParams) -> None:
        session.update(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def did_change(params: types.DidChangeTextDocumentParams) -> None:
        session.update(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def did_close(params: types.DidCloseTextDocumentParams) -> None:
        session.close(params.text_document.uri)

    for notification in _CHANGES_ELSEWHERE:
        server.feature(notification)(lambda _: session.refresh())


def _answer_requests(server: LanguageServer, session: Session) -> None:
    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        if (file := session.file(params.text_document.uri)) is None:
            return None
        return await session.ask(lambda view: view.hover(file, params.position))

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=[QUICK_FIX, FIX_ALL]))
    async def code_action(params: types.CodeActionParams) -> list[types.CodeAction]:
        if (file := session.file(params.text_document.uri)) is None:
            return []
        workspace = server.client_capabilities.workspace
        versioned = bool(workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes)
        return await session.ask(
            lambda view: list(Actions(view, versioned=versioned).offer(file, params.range, params.context.only))
        )
