import subprocess
import sys

import pytest

from tests.server.editor import ENVIRONMENT, Editor, covered, start, stop
from tests.server.sources import CLIP, FIXED_CLIP, TRAIN


@pytest.mark.parametrize(
    ("name", "encoding", "codec"), [("neovim", "utf-8", "utf-8"), ("emacs", "utf-32", "utf-32-le")]
)
async def test_other_editors_and_their_encodings(tmp_path, name, encoding, codec):
    editor = Editor(await start(tmp_path, name, encoding), tmp_path)
    try:
        text = TRAIN.replace(CLIP, f"größe = '😀日本'; {CLIP}")
        [found] = await editor.open("train.py", text)
        assert covered(text, found.range, codec) == CLIP
        fix, *_ = await editor.actions("train.py", found.range)
        assert editor.edited("train.py", fix, codec) == text.replace(CLIP, FIXED_CLIP)
    finally:
        await stop(editor.client)


def _server(prelude):
    command = [sys.executable, "-c", f"import sys; {prelude}; from fsdplint.cli import main; main()", "server"]
    return subprocess.run(command, input="", capture_output=True, text=True, env=ENVIRONMENT, timeout=60)


def test_missing_pygls_names_the_extra():
    result = _server("sys.modules['pygls'] = None")
    assert (result.returncode, result.stdout) == (2, "")
    assert "`lsp` extra" in result.stderr and "Traceback" not in result.stderr


def test_ends_when_the_editor_goes_away():
    result = _server("pass")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
