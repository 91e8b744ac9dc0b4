import dataset_layouts as layouts
import pytest

from shiftlens.datasets import DataSettings


@pytest.fixture(scope="session")
def data_folder(tmp_path_factory):
    """Every dataset side by side, as under SHIFTLENS_DATA."""
    root = tmp_path_factory.mktemp("données [1] à part")
    for make in (*layouts.PUBLIC, layouts.own_data):
        make(root)
    return root


@pytest.fixture
def settings_for(data_folder, monkeypatch):
    monkeypatch.setenv("SHIFTLENS_DATA", str(data_folder))

    def settings_for(name, **more):
        own = {"embeddings": "embeddings.npz", "image_folder": "image_folder"} | {
            f"{k}_table": f"{k}_table" for k in ("image", "feature", "text")
        }
        if name in own:
            more = {"data_path": data_folder / own[name]} | more
        if name == "celeba_zeta":
            more = {"test_per_group": 3} | more
        return DataSettings(dataset=name, **more)

    return settings_for
