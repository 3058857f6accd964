import pytest

from eegcomplete.apps.labels import sites, type_of

LABELS = {
    "eeg": ["Fp1", "EEG Fp1-CPz", "EEG 001", "E128", "Fc5.", "LOC1", "TEMP2", "HR1", "ACC3"],
    "ecg": ["ECG", "EKG1", "ECG left", "EEG EKG1-REF", "ECGII", "POL EKG"],
    "eog": ["EOG1", "HEOG", "VEOGb", "EOG horizontal", "ROC-A1"],
    "emg": ["EMG", "Chin1-Chin2"],
    "resp": ["Resp", "Resp oro-nasal", "Airflow"],
    "bio": ["SpO2", "SaO2 finger", "Pleth"],
    "stim": ["STI 014", "Trigger"],
    "misc": ["Event marker", "PHOTIC-REF"],
    "ecog": ["ECoG G1"],
    "temperature": ["Temp rectal"],
}


@pytest.mark.parametrize("kind", LABELS)
def test_a_label_gives_the_type(kind):
    assert [label for label in LABELS[kind] if type_of(label) != kind] == []


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["EEG Fp1-CPz", "EEG C3-CPz", "EEG O1-O2"], ["fp1", "c3", "o1-o2"]),
        (["C3-M2", "C4:M1", "EEG FZ-REF"], ["c3", "c4", "fz"]),
        (["Fp1-F7", "F7-T3", "T3-T5", "C3-T3"], ["fp1-f7", "f7-t3", "t3-t5", "c3-t3"]),
        (["A1-A2", "A2-A3", "A3-A4"], ["a1-a2", "a2-a3", "a3-a4"]),
    ],
)
def test_a_label_lies_at_its_electrode_unless_it_is_bipolar(labels, expected):
    assert list(sites(labels).values()) == expected
