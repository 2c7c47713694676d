import pytest

from tests.serving import create_client, create_data_directory


@pytest.fixture
def data_directory(tmp_path, simulated_model):
    return create_data_directory(tmp_path / "data", simulated_model)


@pytest.fixture
def client(data_directory):
    return create_client(data_directory)
