import pytest_asyncio

from tests.server.editor import Editor, start, stop


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(tmp_path_factory):
    client = await start(tmp_path_factory.mktemp("workspace"))
    yield client
    await stop(client)


@pytest_asyncio.fixture(loop_scope="module")
async def editor(client, tmp_path):
    """An editor on a new project. The tests of a module share one server, as a user's projects may."""
    folder = tmp_path / "prøject one"
    folder.mkdir()
    (folder / "pyproject.toml").write_text("[tool.fsdplint]\n")
    client.messages.clear()
    editor = Editor(client, folder)
    yield editor
    for name in list(editor.texts):
        editor.close(name)
    assert not any("internal fault" in message.message for message in client.messages)
