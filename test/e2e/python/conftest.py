import copy

import pytest

import talkers


@pytest.fixture(scope="session")
def talker_folder(tmp_path_factory):
    return talkers.checkpoint(tmp_path_factory.mktemp("talker"))


@pytest.fixture(scope="session")
def compiled_talker(talker_folder):
    return talkers.load(talker_folder)


@pytest.fixture
def talker(compiled_talker):
    """A decoder with an empty cache."""
    return copy.copy(compiled_talker)
