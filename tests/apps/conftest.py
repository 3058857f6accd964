import edfio
import numpy as np
import pytest


@pytest.fixture
def write_edf(tmp_path):
    """Return ``write_edf(raw, *others, notes=())``; others are (label, values, rate, unit)."""

    def write(raw, *others, notes=()):
        rate, limits = raw.info["sfreq"], (-1000, 1000)
        eeg = [(n, x * 1e6, rate, "uV") for n, x in zip(raw.ch_names, raw.get_data(), strict=True)]
        signals = [
            edfio.EdfSignal(
                np.asarray(x, float),
                sfreq,
                label=name,
                physical_dimension=unit,
                physical_range=limits,
            )
            for name, x, sfreq, unit in (*eeg, *others)
        ]
        annotations = [edfio.EdfAnnotation(*note) for note in notes]
        edfio.Edf(signals, annotations=annotations).write(tmp_path / "in.edf")
        return tmp_path / "in.edf"

    return write
