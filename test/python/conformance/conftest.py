import pytest


@pytest.fixture(autouse=True)
def in_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
