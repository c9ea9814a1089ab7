"""What a user does in an editor, on top of pytest-lsp's client."""

import asyncio
import os
import sys

from lsprotocol import types
from pytest_lsp import ClientServerConfig, client_capabilities

from fsdplint.project.text import split_lines
from tests.ranks import ROOT

COMMAND = [sys.executable, "-c", "from fsdplint.cli import main; main()", "server"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "rules")])}
PATIENCE = 60  # seconds; reached only by a test that fails


async def start(folder, editor="visual-studio-code", encoding=None):
    client = await ClientServerConfig(server_command=COMMAND, server_env=ENVIRONMENT).start()
    capabilities = client_capabilities(editor)
    if encoding:
        capabilities.general = types.GeneralClientCapabilities(position_encodings=[encoding])
    workspace = [types.WorkspaceFolder(folder.as_uri(), "project")]
    await client.initialize_session(types.InitializeParams(capabilities, workspace_folders=workspace))
    return client


async def stop(client):
    await client.shutdown_session()
    await client.stop()


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder
        self.texts, self.versions = {}, {}

    def uri(self, name):
        return name if name.startswith("untitled:") else (self.folder / name).as_uri()

    def write(self, name, text):
        """Changes a file behind the editor's back."""
        (self.folder / name).write_bytes(text.encode())

    async def open(self, name, text):
        self.texts[name], self.versions[name] = text, 1
        language = "yaml" if name.endswith(".yaml") else "python"
        document = types.TextDocumentItem(self.uri(name), language, 1, text)
        self.client.diagnostics.pop(self.uri(name), None)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(document))
        return await self.published(name)

    def type(self, name, text):
        self.texts[name] = text
        self.versions[name] += 1
        document = types.VersionedTextDocumentIdentifier(uri=self.uri(name), version=self.versions[name])
        changes = [types.TextDocumentContentChangeWholeDocument(text)]
        self.client.diagnostics.pop(self.uri(name), None)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))

    async def change(self, name, text):
        self.type(name, text)
        return await self.published(name)

    def close(self, name):
        del self.texts[name]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self._identifier(name)))

    async def published(self, name):
        await self.until(lambda: self.uri(name) in self.client.diagnostics)
        return list(self.client.diagnostics[self.uri(name)])

    async def shows(self, name, *expected):
        await self.until(lambda: codes(self.client.diagnostics.get(self.uri(name), ())) == list(expected))

    async def until(self, condition):
        for _ in range(PATIENCE * 100):
            if condition():
                return
            await asyncio.sleep(0.01)
        raise AssertionError(f"gave up waiting; the editor shows {self.client.diagnostics} and {self.client.messages}")

    async def actions(self, name, where, only=None):
        context = types.CodeActionContext([], only=only)
        parameters = types.CodeActionParams(self._identifier(name), where, context)
        return list(await self.client.text_document_code_action_async(parameters))

    async def hover(self, name, position):
        return await self.client.text_document_hover_async(types.HoverParams(self._identifier(name), position))

    def edited(self, name, action, codec="utf-16-le"):
        """The text after an action's edits."""
        changes = action.edit.changes or {each.text_document.uri: each.edits for each in action.edit.document_changes}
        text = self.texts[name]
        for edit in sorted(changes[self.uri(name)], key=lambda edit: edit.range.start, reverse=True):
            start, end = (_offset(text, position, codec) for position in (edit.range.start, edit.range.end))
            text = text[:start] + edit.new_text + text[end:]
        return text

    def _identifier(self, name):
        return types.TextDocumentIdentifier(self.uri(name))


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


def covered(text, where, codec="utf-16-le"):
    return text[_offset(text, where.start, codec) : _offset(text, where.end, codec)]


def _offset(text, position, codec):
    lines = [*split_lines(text), ""]
    head = lines[position.line].encode(codec)[: position.character * len(" ".encode(codec))].decode(codec)
    return sum(map(len, lines[: position.line])) + len(head)
