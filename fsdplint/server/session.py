"""Keeps the editor's diagnostics current, without making it wait for the analysis."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from fsdplint.engine.collector import collector_paused
from fsdplint.project.discovery import kind
from fsdplint.server.buffers import Buffer
from fsdplint.server.linting import Linter, Snapshot, disk_state
from fsdplint.server.views import View

T = TypeVar("T")
_LIBRARIES = {"site-packages", "dist-packages"}
_POLL_SECONDS = 1.0
_POLL_SHARE = 0.02  # of one core, however large the project


class Session:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._linter = Linter()
        self._worker = ThreadPoolExecutor(1)
        self._buffers: dict[str, Buffer] = {}
        self._view = View(Snapshot(), "utf-16")
        self._outdated = False
        self._run: asyncio.Task[None] | None = None
        self._poll: asyncio.Task[None] | None = None
        self._published: dict[str, list[types.Diagnostic]] = {}  # by URI
        self._awaited: set[str] = set()  # the files that get an answer even when nothing has changed

    def file(self, uri: str) -> str | None:
        """The open file behind `uri`."""
        return next((file for file, buffer in self._buffers.items() if buffer.uri == uri), None)

    def update(self, uri: str) -> None:
        document = self._server.workspace.get_text_document(uri)
        if file := self._file_to_check(uri, document.language_id):
            self._buffers[file] = Buffer(uri, file, document.source, document.version)
            self._awaited.add(file)
            self.refresh()

    def close(self, uri: str) -> None:
        if file := self.file(uri):
            del self._buffers[file]
            self._published.setdefault(uri, [])
            self.refresh()

    def refresh(self) -> None:
        """Changes that come during a run share the next one."""
        self._outdated = True
        if self._run is None or self._run.done():
            self._run = asyncio.create_task(self._catch_up())

    def start_polling(self) -> None:
        self._poll = asyncio.create_task(self._watch_disk())

    async def ask(self, question: Callable[[View], T]) -> T:
        """Answers from findings that are current."""
        while self._run is not None and not self._run.done():
            await asyncio.shield(self._run)  # the editor may cancel its request, but not the run
        view = self._view
        return await self._in_worker(lambda: question(view))

    async def _catch_up(self) -> None:
        while self._outdated:
            self._outdated = False
            with collector_paused():  # until the editor has its answer
                previous, self._view = self._view, await self._lint()
                for complaint in self._view.snapshot.complaints:
                    if complaint not in previous.snapshot.complaints:
                        message = types.ShowMessageParams(types.MessageType.Error, f"fsdplint: {complaint}")
                        self._server.window_show_message(message)
                self._publish()

    async def _lint(self) -> View:
        buffers, folders = dict(self._buffers), self._folders()
        snapshot = await self._in_worker(lambda: self._linter.lint(buffers, folders))
        return View(snapshot, self._server.workspace.position_encoding or "utf-16")

    def _publish(self) -> None:
        view = self._view
        # A finding that an open file leads to is shown in its own file, even a closed one.
        files = {view.uri(file): file for file in (*view.snapshot.buffers, *view.snapshot.findings)}
        for uri in sorted(self._published.keys() - files.keys()):
            del self._published[uri]
            self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        for uri, file in files.items():
            if self._buffers.get(file) is not view.snapshot.buffers.get(file):
                continue  # its positions are out of date, and another run follows
            diagnostics = [view.diagnostic(found) for found in view.snapshot.findings.get(file, ())]
            if file in self._awaited or diagnostics != self._published.get(uri):
                self._awaited.discard(file)
                self._published[uri] = diagnostics
                parameters = types.PublishDiagnosticsParams(uri, diagnostics, view.version(file))
                self._server.text_document_publish_diagnostics(parameters)

    async def _watch_disk(self) -> None:
        known, pause = None, _POLL_SECONDS
        while True:
            await asyncio.sleep(pause)
            state, seconds = await asyncio.to_thread(_timed_disk_state, self._view.snapshot)
            pause = max(_POLL_SECONDS, seconds / _POLL_SHARE)
            if state != known:
                known = state
                self.refresh()

    async def _in_worker(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work)

    def _folders(self) -> list[str]:
        workspace = self._server.workspace
        paths = [*map(to_fs_path, workspace.folders), workspace.root_path]
        return [os.path.abspath(path) for path in paths if path]

    def _file_to_check(self, uri: str, language: str | None) -> str | None:
        if uri.startswith("untitled:") and language == "python" and (folders := self._folders()):
            return os.path.join(folders[0], "".join(filter(str.isalnum, uri)) + ".py")
        path = to_fs_path(uri) if uri.startswith("file:") else None
        # Going to a definition in torch must not start an analysis of torch.
        if not path or kind(path) in (None, "notebook") or _LIBRARIES.intersection(path.split(os.sep)):
            return None
        return os.path.abspath(path)


def _timed_disk_state(snapshot: Snapshot) -> tuple[object, float]:
    started = time.thread_time()
    return disk_state(snapshot), time.thread_time() - started
