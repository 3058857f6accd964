import numpy as np
import pytest

from eegcomplete import datasets

ELECTRODES = dict(zip(datasets.RECORDINGS, [64, 19, 30, 16, 16, 8, 4, 14, 128], strict=True))


@pytest.mark.parametrize("name", ELECTRODES)
def test_recordings_load_in_volts(name, data_dir):
    data = datasets.load(name, folder=data_dir).get_data(picks="data")
    assert data.shape[-2] == ELECTRODES[name]
    assert 1e-7 < np.median(np.abs(np.diff(data))) < 1e-3
    assert np.diff(data[..., -2:]).any()


def test_images_load_from_zero_to_one(data_dir):
    image = datasets.load_image("coffee", folder=data_dir)
    assert image.shape == (256, 256, 3)
    assert 0 <= image.min() < 0.5 < image.max() <= 1


def test_an_absent_file_says_where_it_is_looked_for(tmp_path, monkeypatch):
    monkeypatch.delenv("EEGCOMPLETE_DATA", raising=False)
    with pytest.raises(FileNotFoundError, match=r"needs a data folder.*EEGCOMPLETE_DATA"):
        datasets.load("muse")
    with pytest.raises(FileNotFoundError, match=r"muse_railing\.csv is not in"):
        datasets.load("muse", folder=tmp_path)
    with pytest.raises(ValueError, match="one of motor_imagery"):
        datasets.load("mouse")
