"""Faults that their own size does not give away, and what a faulty electrode still measures."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import find_faults, repair
from eegcomplete.signals.faults import network
from eegcomplete.signals.faults.search import plain
from eegcomplete.signals.faults.spans import Fault

SFREQ, N_TIMES, SIZE = 200.0, 8000, 15e-6
TIMES = np.arange(N_TIMES) / SFREQ


@pytest.fixture(scope="module")
def clean(make_raw):
    with mne.use_log_level("WARNING"):
        return make_raw(N_TIMES / SFREQ, 32, SFREQ, noise=2e-6)


@pytest.fixture
def raw(clean):
    return clean.copy()


def noise(low=1, high=40, seed=0, count=1):
    white = np.random.default_rng(seed).standard_normal((count, N_TIMES))
    wave = mne.filter.filter_data(white, SFREQ, low, high)
    return SIZE * wave / wave.std()


def add(raw, names, values):
    raw[names] = raw.get_data(names) + values
    return raw


def kinds(raw):
    return dict(find_faults(raw).table[["channel", "kind"]].tolist())


def miss(raw, clean, name):
    return np.std(raw.get_data(name) - clean.get_data(name))


def test_an_inverted_lead_is_put_right(raw, clean):
    raw["FC1"] = -raw.get_data("FC1")
    repaired, log = repair(raw, detect="all")
    assert (list(log.causes), list(log.estimators), log.rebuilt) == (["inverted"], ["rewired"], ())
    assert_allclose(repaired.get_data(), clean.get_data(), atol=1e-15)


def test_swapped_leads_are_put_right(raw, clean):
    raw[["F3", "P4"]] = raw.get_data(["P4", "F3"])
    repaired, log = repair(raw, detect="all")
    assert list(log.causes) == ["swapped"]
    assert_allclose(repaired.get_data(), clean.get_data(), atol=1e-15)


@pytest.mark.parametrize("gain", [10, 0.15])
def test_a_wrong_gain_is_named_and_undone(raw, clean, gain):
    raw["CP1"] = gain * raw.get_data("CP1")
    repaired, log = repair(raw, detect="all")
    assert list(log.causes) == ["scaled"]
    assert np.corrcoef(repaired.get_data("CP1"), clean.get_data("CP1"))[0, 1] > 0.9999
    assert miss(repaired, clean, "CP1") < 0.15 * clean.get_data("CP1").std()


@pytest.mark.parametrize(
    ("kind", "wave"),
    [
        ("mains", lambda: 15 * SIZE * np.sin(2 * np.pi * 50 * TIMES)),
        ("hiss", lambda: 3 * noise(25, 90)),
        ("drift", lambda: 12 * noise(0.15, 0.5)),
    ],
)
def test_a_fault_in_one_band_leaves_the_others(raw, clean, kind, wave):
    add(raw, ["T7"], wave())
    repaired, log = repair(raw, detect="all")
    raw.info["bads"] = ["T7"]
    assert (list(log.causes), list(log.estimators)) == ([kind], ["band by band"])
    ours, replaced = (one.copy().filter(8, 13) for one in (repaired, repair(raw)[0]))
    true = clean.copy().filter(8, 13)
    assert miss(ours, true, "T7") < 0.4 * miss(replaced, true, "T7")
    assert miss(repaired, clean, "T7") < 0.3 * miss(raw, clean, "T7")


def test_a_channel_without_eeg_gets_nothing_back(raw):
    raw["Pz"] = noise()
    found = repair(raw, detect="all")[0]
    raw.info["bads"] = ["Pz"]
    assert_allclose(found.get_data(), repair(raw)[0].get_data(), atol=1e-12)


def test_an_electrode_that_comes_off_part_way(raw):
    raw["CP2", 5000:] = noise()[:, 5000:]
    (row,) = find_faults(raw).table
    assert (row["channel"], row["kind"], row["stop"]) == ("CP2", "floating", N_TIMES)
    assert row["start"] == pytest.approx(5000, abs=SFREQ)


def test_two_neighbours_with_one_artefact(raw):
    assert set(kinds(add(raw, ["P3", "CP5"], 3 * noise()))) == {"P3", "CP5"}


def test_a_loud_channel_that_a_tiny_one_mirrors(raw):
    raw[["C3", "F4"]] = np.outer([5, -0.2], noise()) + 0.05 * noise(seed=1, count=2)
    assert set(kinds(raw)) == {"C3", "F4"}


@pytest.mark.filterwarnings("ignore:.*rebuilt")
def test_half_of_the_cap(raw):
    names = raw.ch_names[::2]
    assert set(find_faults(add(raw, names, 3 * noise(count=16))).bads) == set(names)


def test_one_channel_of_four(raw):
    assert find_faults(add(raw.pick(["F3", "F4", "O1", "O2"]), ["F3"], 10 * noise())).bads == ["F3"]


def test_a_cap_without_eeg_is_not_taken_for_sound(raw):
    raw[:] = np.random.default_rng(0).normal(0, 1e-6, (32, N_TIMES))
    with pytest.warns(RuntimeWarning, match="Most eeg channels look faulty"):
        repaired, _ = repair(raw, detect="all")
    assert_array_equal(repaired.get_data(), raw.get_data())


def test_two_channels_cannot_be_judged(raw):
    with pytest.warns(RuntimeWarning, match="not searched"):
        assert repair(raw.pick([0, 1]), detect="all")[1].examined == 0


def test_the_electrode_of_a_bipolar_chain_is_named(raw):
    add(raw, ["C3"], 4 * noise() * (TIMES > 25))
    chains = "Fp1 F7 T7 P7 O1", "Fp2 F8 T8 P8 O2", "Fp1 F3 C3 P3 O1", "Fp2 F4 C4 P4 O2"
    anodes, cathodes = ([n for c in chains for n in c.split()[part]] for part in np.s_[:-1, 1:])
    bipolar = mne.set_bipolar_reference(raw, anodes, cathodes).pick(np.s_[-16:])
    with pytest.warns(RuntimeWarning, match="The electrode C3 is faulty: F3-C3, C3-P3"):
        repair(bipolar, detect="all")


def test_pops_of_the_reference_are_named_and_the_advice_helps(raw):
    wave = sum(np.exp(-(TIMES - at).clip(0) / 0.2) * (at <= TIMES) for at in (5, 17, 31))
    raw[:] = raw.get_data() + 15 * SIZE * wave
    with pytest.warns(RuntimeWarning, match="reference electrode had a fault.*average reference"):
        log = repair(raw, detect="all")[1]
    assert list(log.causes) == ["reference"]
    assert log.unrepaired[:, wave > 0.5].all()
    assert not repair(raw.set_eeg_reference(), detect="all")[1].causes


def test_burst_suppression_is_no_movement(raw):
    gate = np.convolve(TIMES % 10 < 1.5, np.hanning(60) / np.hanning(60).sum(), "same")
    raw[:] = raw.get_data() * (0.05 + 2 * gate) + 0.03 * noise(count=32)
    faults = find_faults(raw)
    assert "movement" not in faults.table["kind"]
    assert faults.mask.mean() < 0.005


def test_a_repaired_recording_has_no_faults_left(raw):
    add(add(raw, ["C4"], 4 * noise()), ["O1"], 6 * noise(seed=1) * (abs(TIMES - 20) < 1))
    once, log = repair(raw, detect="all")
    assert set(log.causes) == {"noisy", "burst"}
    assert len(find_faults(once)) == 0


def test_a_cap_beyond_training_is_searched_in_parts(raw, monkeypatch):
    monkeypatch.setattr("eegcomplete.recordings.inspecting.MOST_CHANNELS", 16)
    names = raw.ch_names[10:12]
    assert find_faults(add(raw, names, 4 * noise(count=2))).bads == names


def span(channel, start, stop, probability, kind="drift"):
    return Fault(channel, start, stop, kind, 5.0, probability)


def test_a_possible_fault_joins_a_plain_one_unless_that_is_chance():
    spans = [span(0, 100, 200, 0.99), span(1, 120, 180, 0.5), span(2, 500, 600, 0.5)]
    assert [fault[:3] for fault in plain(spans, 10_000)] == [(0, 100, 200), (1, 100, 200)]
    assert plain(spans[:2], 200) == spans[:1]


def test_a_fault_of_the_whole_cap_needs_more_evidence():
    assert plain([span(0, 0, 9, 0.9, "movement")], 100) == []
    assert plain([span(0, 0, 9, 0.9)], 100)


def test_a_slow_swing_is_taken_with_its_faint_ends(raw):
    envelope = np.sqrt(np.sin(np.pi * (TIMES - 20).clip(0, 4) / 4).clip(0))
    faults = find_faults(add(raw, ["C4"], 6 * noise(0.8, 3) * envelope))
    assert faults.mask[raw.ch_names.index("C4"), 4000:4800].all()


def test_noise_that_dominates_a_channel_needs_no_network(raw, monkeypatch):
    judge_channels = network.judge_channels
    monkeypatch.setattr(network, "judge_channels", lambda *given: judge_channels(*given) - 100)
    assert find_faults(add(raw, ["T7"], 2 * noise())).bads == ["T7"]
    raw["T7"] = raw.get_data("C3") + 3 * noise(8, 12)
    assert find_faults(raw).bads == []


def test_noise_between_dropouts_is_replaced_with_them(raw, clean):
    late = TIMES > 25
    lost = late & (np.random.default_rng(0).random(N_TIMES // 50).repeat(50) < 0.7)
    add(raw, "C3", np.where(lost, np.nan, 8 * noise() * late))
    repaired, log = repair(raw, detect="all")
    assert log.repaired[raw.ch_names.index("C3"), late].mean() > 0.98
    assert miss(repaired, clean, "C3") < 0.5 * SIZE


def test_a_step_in_an_epoch_leaves_no_ramp(raw, clean):
    for number, name in enumerate(["C3", "P4", "Fz", "O1", "CP1", "CP2"]):
        since = TIMES - 4 - 6 * number
        add(raw, name, 20 * SIZE * (since > 0.3) * (since < 2))
    epochs, true = (mne.make_fixed_length_epochs(x, 2.0, preload=True) for x in (raw, clean))
    repaired, log = repair(epochs, detect="all")
    assert "step" in log.causes
    assert (repaired.get_data() - true.get_data()).std(2).max() < SIZE


def test_the_expected_error_counts_the_eeg_that_goes_with_the_mains(raw):
    own = 0.7 * noise(8, 12) * (TIMES % 10 < 2)
    true = add(raw, "C3", own).copy()
    repaired, log = repair(add(raw, "C3", 10 * SIZE * np.sin(2 * np.pi * 60 * TIMES)), detect="all")
    error = miss(repaired.filter(1, 40), true.filter(1, 40), "C3")
    assert 0.5 < 1e6 * error / log.expected_error_uv["C3"] < 1.6


def test_the_intervals_of_a_swaying_channel_allow_for_its_slow_error(raw):
    add(raw, raw.ch_names, 0.5 * noise(0.1, 0.3, seed=1, count=32))
    add(raw, "C3", 4 * noise(0.1, 0.3))
    logs = [repair(raw, uncertainty=True, **x)[1] for x in ({"detect": "all"}, {"missing": ["C3"]})]
    kept, replaced = (log.std.max() / log.expected_error_uv["C3"] for log in logs)
    assert kept > 1.1 * replaced
