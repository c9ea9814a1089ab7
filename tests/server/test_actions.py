import pytest
from lsprotocol import types

from tests.cli.sources import DROPPED_IN_A_HELPER
from tests.server.editor import codes, covered
from tests.server.sources import CLIP, FIXED_CLIP, PICKLES_MODULE, TRAIN

pytestmark = pytest.mark.asyncio(loop_scope="module")
TOP = types.Range(types.Position(0, 0), types.Position(0, 0))


async def test_safe_fix(editor):
    [found] = await editor.open("train.py", TRAIN)
    fix, _ = await editor.actions("train.py", found.range, only=["quickfix"])
    assert fix.is_preferred and "unsafe" not in fix.title
    assert fix.edit.document_changes[0].text_document.version == 1
    assert editor.edited("train.py", fix) == TRAIN.replace(CLIP, FIXED_CLIP)
    assert await editor.actions("train.py", TOP, only=["quickfix"]) == []


async def test_unsafe_fix_is_labelled(editor):
    [found] = await editor.open("train.py", PICKLES_MODULE)
    fix, _ = await editor.actions("train.py", found.range)
    assert "(unsafe)" in fix.title and not fix.is_preferred
    assert await editor.change("train.py", editor.edited("train.py", fix)) == []
    assert "model.state_dict()" in editor.texts["train.py"]


async def test_a_fix_that_leaves_its_finding_is_not_offered(editor):
    [found] = await editor.open("train.py", DROPPED_IN_A_HELPER)
    assert [each.title for each in await editor.actions("train.py", found.range)] == ["FSDP409: Ignore on this line"]


async def test_ignore_on_this_line(editor):
    [found] = await editor.open("train.py", TRAIN)
    _, ignore = await editor.actions("train.py", found.range, only=["quickfix"])
    assert ignore.title == "FSDP408: Ignore on this line"
    assert await editor.change("train.py", editor.edited("train.py", ignore)) == []
    assert editor.texts["train.py"].endswith(f"{CLIP}  # fsdplint: ignore[local-grad-clip]\n")


async def test_fix_all_applies_the_safe_and_unsuppressed(editor):
    rest = f"{CLIP}  # noqa: FSDP408\n" + PICKLES_MODULE.replace("model", "other").replace('"last.pt"', "input()")
    before = codes(await editor.open("train.py", f"{TRAIN}{CLIP}\n{rest}"))
    assert before[:2] == ["FSDP408", "FSDP408"] and "FSDP101" in before
    [action] = await editor.actions("train.py", TOP, only=["source.fixAll"])
    assert editor.edited("train.py", action) == f"{TRAIN}{CLIP}\n".replace(CLIP, FIXED_CLIP) + rest
    assert not (editor.folder / "train.py").exists()


async def test_hover_explains_a_finding_or_a_rule_in_a_comment(editor):
    [found] = await editor.open("train.py", "# fsdplint: ignore[module-in-checkpoint]\n" + TRAIN)
    hover = await editor.hover("train.py", found.range.start)
    assert hover.contents.value.startswith("# FSDP408 local-grad-clip")
    assert "Why it matters" in hover.contents.value
    assert "FSDP101" in (await editor.hover("train.py", types.Position(0, 25))).contents.value
    assert await editor.hover("train.py", types.Position(1, 0)) is None
    assert await editor.hover("train.py", types.Position(99, 99)) is None
    assert await editor.hover("closed.py", found.range.start) is None


ODD = {
    "emoji": TRAIN.replace(CLIP, f"größe = '😀日本'; {CLIP}"),
    "crlf": TRAIN.replace("\n", "\r\n"),
    "no last newline": TRAIN.rstrip(),
    "form feed": TRAIN.replace("\n\n", "\n\f\nnote = '\u2028\x85'\n"),
    "latin-1": "# coding: latin-1\n" + TRAIN.replace(CLIP, f"name = 'éé'; {CLIP}"),
    "byte order mark": "\ufeff" + TRAIN,
}


@pytest.mark.parametrize("name", ODD)
async def test_positions_and_edits_in_odd_text(editor, name):
    [found] = await editor.open("train.py", ODD[name])
    assert covered(ODD[name], found.range) == CLIP
    fix, _, fix_all = await editor.actions("train.py", found.range)
    assert editor.edited("train.py", fix) == editor.edited("train.py", fix_all) == ODD[name].replace(CLIP, FIXED_CLIP)
