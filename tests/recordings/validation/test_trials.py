from dataclasses import replace

import mne
import numpy as np
import pytest

import eegcomplete
from eegcomplete import datasets
from eegcomplete.recordings.validation import trials


def validate(inst, *kind, **options):
    return eegcomplete.validate(inst, *kind, **{"repeats": 1} | options)


def rows(result):
    return {(score.kind, score.method) for score in result.scores}


@pytest.fixture(scope="module")
def clean(make_raw):
    return validate(make_raw(30.0))


def test_rows_are_labelled_by_what_ran(clean):
    ran = {kind: clean.score("tucker", kind).estimator for kind in ("spans", "dead")}
    assert ran == {"spans": "conditional mean", "dead": "fixed sum"}
    assert "conditional mean" in str(clean)
    assert "tucker" not in str(clean)


def test_clean_data_get_the_usual_damage_and_the_methods_that_apply(clean):
    classical = {"spans": "regression spline linear", "packets": "linear cubic", "dead": "spline"}
    assert rows(clean) == {
        (kind, method) for kind, some in classical.items() for method in f"tucker {some}".split()
    }
    ours, spline, line = (clean.score(name, "spans") for name in ("tucker", "spline", "linear"))
    assert 0.05 < ours.error < spline.error < line.error
    assert ours.error < clean.score("regression").error < spline.error
    assert ours.correlation > 0.8 > line.correlation
    assert ours.expected == pytest.approx(ours.error, rel=0.4)
    assert line.bias["alpha"] < -0.7
    assert np.isnan([spline.expected, ours.average_error]).all()


def test_the_table_holds_every_score(clean):
    for text in (str(clean), clean._repr_html_()):
        assert all(f"{score.error:.3f}" in text for score in clean.scores)
        assert "nan" not in text
    with pytest.raises(ValueError, match="3 rows match"):
        clean.score("tucker")


def test_the_own_damage_is_imitated_and_its_values_change_nothing(make_raw):
    raw = make_raw()
    damaged, missing = datasets.damage(raw, "spans", share=0.03)
    before = damaged.get_data()
    result = validate(damaged)
    assert "own damage" in result.title
    hit = set(np.array(raw.ch_names)[missing.any(1)])
    assert set(result.score("tucker", "spans").by_channel) <= hit
    assert str(result) == str(validate(raw, missing=missing))
    assert str(result) != str(validate(damaged, random_state=1))
    np.testing.assert_array_equal(damaged.get_data(), before)


def test_nothing_recovers_hidden_noise_even_from_overlapping_epochs(make_raw):
    info = make_raw(n_channels=8).info
    noise = mne.io.RawArray(1e-5 * np.random.default_rng(0).standard_normal((8, 4000)), info)
    events = mne.make_fixed_length_events(noise, duration=0.25)
    result = validate(mne.Epochs(noise, events, tmin=0, tmax=0.99, baseline=None), "spans")
    assert min(score.error for score in result.scores) > 0.9
    assert "40 of 157 epochs" in result.title
    assert "overlap" in result.notes[-1]


def test_epochs_are_scored_on_their_average_too(make_epochs):
    result = validate(make_epochs(30), "spans")
    assert 0 < result.score("tucker").average_error < result.score("tucker").error
    assert "Error of average" in str(result)


def test_an_average_reference_is_said_to_give_samples_away(make_raw):
    result = validate(make_raw().set_eeg_reference(), "spans")
    assert "average reference" in result.notes[0]


def test_a_long_recording_is_repaired_in_a_bounded_part(make_raw, monkeypatch):
    lengths, plan_repair = [], trials.plan_repair
    monkeypatch.setattr(
        trials, "plan_repair", lambda t, s: lengths.append(t.n_times) or plan_repair(t, s)
    )
    result = validate(make_raw(200.0, n_channels=4), "packets", duration=20)
    assert lengths == [2000]
    assert "20.0 of 200.0 s" in result.title


def test_damage_is_drawn_again_only_while_the_losses_are_few(make_raw, monkeypatch):
    calls, plan_repair = [], trials.plan_repair
    monkeypatch.setattr(trials, "plan_repair", lambda t, s: calls.append(t) or plan_repair(t, s))
    for kind, draws in (("packets", 1), ("dead", 3)):
        calls.clear()
        eegcomplete.validate(make_raw(60.0), kind)
        assert len(calls) == draws


def test_any_refusal_is_passed_on(make_raw, monkeypatch):
    plan_repair = trials.plan_repair
    monkeypatch.setattr(
        trials,
        "plan_repair",
        lambda t, s: replace(plan_repair(t, s), unrepaired={"odd cap": t.missing}),
    )
    with pytest.raises(ValueError, match="odd cap"):
        validate(make_raw(), "spans")


def test_the_spline_is_not_blamed_for_the_offsets_of_joined_runs(make_raw):
    moved = make_raw(random_state=1)
    moved[:, :] = moved.get_data() + np.linspace(0, 0.05, 16)[:, None]
    result = validate(mne.concatenate_raws([make_raw(), moved]), "spans", method="tucker")
    assert {method for _, method in rows(result)} == {"tucker", "regression", "spline", "linear"}
    assert result.score("spline").error < 0.8


def test_each_type_is_scored_apart(make_raw):
    raw = make_raw(n_channels=8)
    raw.set_channel_types(dict.fromkeys(raw.ch_names[:4], "ecog"))
    result = validate(raw, "spans", method=["tucker", "tt"])
    assert set(result.score("tt", ch_type="ecog").by_channel) <= set(raw.ch_names[:4])
    assert "ecog spans" in str(result)


def test_a_dead_channel_without_positions_is_explained(make_raw):
    raw = make_raw(n_channels=8).set_montage(None)
    with pytest.raises(ValueError, match="set_montage"):
        validate(raw, "dead")
    raw.info["bads"] = ["Pz"]
    result = validate(raw)
    assert {kind for kind, _ in rows(result)} == {"spans", "packets"}
    assert "set_montage" in result.notes[0]


def test_one_channel_and_an_evoked_are_scored_where_they_can_be(make_raw, make_epochs):
    assert {kind for kind, _ in rows(validate(make_raw(n_channels=1)))} == {"packets"}
    assert ("dead", "spline") in rows(validate(make_epochs().average()))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"kind": "span"}, "kind must be"),
        ({"kind": []}, "kind must be"),
        ({"share": 0.2}, "share needs a kind"),
        ({"kind": "spans", "share": 20}, "between 0 and 1"),
        ({"duration": 0}, "duration"),
        ({"repeats": 0}, "repeats"),
        ({"method": ["tucker", "spline"]}, "method must be"),
        ({"fill": "zeros"}, "fill"),
    ],
)
def test_bad_options_are_named(make_raw, options, said):
    with pytest.raises(ValueError, match=said):
        validate(make_raw(2.0, n_channels=4), **options)
