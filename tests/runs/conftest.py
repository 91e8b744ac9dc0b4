import numpy as np
import pytest


@pytest.fixture(scope="session")
def embeddings(tmp_path_factory):
    """Gaussian features with m₁ = m₂ = 1.44: 200 training, 50 validation and 250 test samples a group."""
    random = np.random.default_rng(0)
    y, a = np.divmod(np.arange(2000) % 4, 2)
    features = random.normal(size=(2000, 6))
    features[:, :2] += 1.2 * np.column_stack([2 * y - 1, 2 * a - 1])
    path = tmp_path_factory.mktemp("data") / "embeddings.npz"
    np.savez(path, features=features, y=y, a=a, split=np.repeat([0, 1, 2], [800, 200, 1000]))
    return path


@pytest.fixture(scope="session")
def network(embeddings):
    return {"dataset": "embeddings", "data_path": str(embeddings), "encoder": "features"}


@pytest.fixture(scope="session")
def probe(network):
    return network | {"method": "linear_probe"}
