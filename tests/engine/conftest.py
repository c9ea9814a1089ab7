import pytest

from tests.engine.projects import FILES, write


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    monkeypatch.delenv("FSDPLINT_CACHE_DIR", raising=False)
    monkeypatch.delenv("FSDPLINT_DEBUG", raising=False)


@pytest.fixture
def project(tmp_path):
    write(tmp_path, FILES)
    return tmp_path


@pytest.fixture
def analysed(monkeypatch):
    """The names of the files that are really analysed in this process."""
    from fsdplint.engine.program import Program

    names, analyse = [], Program.analyse

    def counting(self, file):
        names.append(file.rpartition("/")[2])
        return analyse(self, file)

    monkeypatch.setattr(Program, "analyse", counting)
    return names
