"""``eegcomplete stream``, between a fake inlet and fake outlets."""

import io
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from eegcomplete import fit
from eegcomplete.apps.cli import main
from eegcomplete.apps.live.display import Display
from eegcomplete.signals.online.quality import State

GAP = np.s_[800:900, 8]  # Cz


@pytest.fixture(scope="module")
def sitting(make_raw, tmp_path_factory):
    """Return a saved model, the channels' names, and 10 s of (times, channels) volts."""
    raw, path = make_raw(40, blinks=False), tmp_path_factory.mktemp("live") / "model.h5"
    fit(raw.copy().crop(0, 30)).save(path)
    return str(path), raw.ch_names, raw.get_data(start=3000).T


@pytest.mark.parametrize(
    ("unit", "scale", "options"),
    [("microvolts", 1e6, []), ("µV", 1e6, []), ("-3", 1e3, []), ("V", 1e6, ["--unit", "uv"])],
)
def test_the_repair_is_published_in_the_stream_s_unit(network, sitting, unit, scale, options):
    model, names, volts = sitting
    true = (scale * volts).astype(np.float32)
    values = true.copy()
    values[GAP] = np.nan
    network.offer(values, names=names, units=[unit] * 16)
    assert main(["stream", "--model", model, *options]) == 0
    outlet = network.outlets["cap-repaired"]
    (out, stamps), (flags, _) = outlet.pushed, network.outlets["cap-repaired-flags"].pushed
    assert np.array_equal(out[flags == 0], true[flags == 0])
    assert np.array_equal(flags, np.isnan(values))
    assert np.std((out - true)[GAP]) < 0.6 * np.std(true[GAP])
    assert np.array_equal(stamps, network.streams[0].stamps + 5)
    assert outlet.info.units == [options[-1] if options else unit] * 16


def test_missing_rows_are_inserted_into_integers_and_a_trigger_holds(network, sitting, capsys):
    _, names, volts = sitting
    true = np.c_[1e7 * volts, np.arange(1000) >= 700].round().astype(np.int16)
    lost = [801, 802, 900]
    kept = np.delete(np.arange(1000), lost)
    network.offer(true[kept], names=[*names, "Trigger"], stamps=100 + kept / 100)
    assert main(["stream"]) == 0
    out, stamps = network.outlets["cap-repaired"].pushed
    assert np.array_equal(out[kept], true[kept])
    assert np.array_equal(out[:, -1], true[:, -1])
    assert np.std(out[lost] - true[lost]) < 0.9 * np.std(true[:, :16])
    assert stamps == pytest.approx(105 + np.arange(1000) / 100, abs=1e-6)
    assert np.flatnonzero(network.outlets["cap-repaired-flags"].pushed[0].all(1)).tolist() == lost
    assert "Stopped after 10.0 s, 3 rows inserted" in capsys.readouterr().out


def test_states_are_shown_for_electrodes_alone(network, sitting, capsys):
    _, names, volts = sitting
    values = np.c_[volts, np.zeros((1000, 2))]
    values[:, 8] = 1e-6
    network.offer(values, names=[*names, "x", "y"], types=["EEG"] * 16 + ["Accelerometer", "EEG"])
    options = "--duration 6 --bads o1 --not-eeg y --montage 10-20 --publish clean"
    assert main(["stream", "cap", *options.split()]) == 0
    shown = capsys.readouterr().out
    assert "flat: Cz (holds one value)" in shown
    assert "lost: O1" in shown
    assert "fine: Fp1, Fp2" in shown
    assert "Stopped after 6.0 s" in shown
    assert network.outlets["clean"].info.types[-3:] == ["eeg", "misc", "misc"]


@pytest.mark.parametrize(
    ("streams", "options", "message"),
    [
        ([], [], "Start the amplifier"),
        ([{}], ["Cap"], "There are 'cap'"),
        ([{}, {"name": "other"}], [], "Several streams"),
        ([{"source_id": "eegcomplete-x"}], [], "No EEG stream"),
        ([{"sfreq": 0}], ["cap"], "no regular rate"),
        ([{"stype": "Audio"}], ["cap"], "no electrodes"),
        ([{}], ["--model"], "--unit"),
        ([{}], ["--unit", "counts"], "--unit takes"),
        ([{"units": ["uV"] * 15 + ["g"]}], [], "--not-eeg"),
        ([{}], ["--publish", "cap"], "another name"),
        ([{"ending": None}], [], "has sent nothing"),
    ],
)
def test_mistakes_name_their_remedy(network, sitting, capsys, streams, options, message):
    for fields in streams:
        network.offer(sitting[2][:20], **fields)
    model = [sitting[0]] if "--model" in options else []
    assert main(["stream", *options, *model, "--wait", "0.01"]) == 1
    assert message in capsys.readouterr().err


def test_a_missing_library_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mne_lsl.lsl", None)
    assert main(["stream"]) == 1
    assert "eegcomplete[lsl]" in capsys.readouterr().err


def test_a_terminal_is_redrawn_in_place_and_obeys_no_name(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    display, quality = Display(terminal), {f"E{number}": State("fine") for number in range(20)}
    display.show("first", quality | {"\x1b[2J": State("noisy", "why")})
    first = terminal.getvalue()
    display.show("second", quality)
    assert "\x1b[2J" not in first
    assert r"\x1b[2J (why)" in first.splitlines()[1]
    assert terminal.getvalue()[len(first) :].startswith(f"\x1b[{first.count(chr(10))}F")


@pytest.mark.skipif(
    not (os.environ.get("EEGCOMPLETE_LSL") and find_spec("mne_lsl")),
    reason="needs EEGCOMPLETE_LSL, mne-lsl, and the right to make a Linux network namespace",
)
def test_against_mne_lsl_s_player_on_loopback_alone():
    setup = 'ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo && exec "$@"'
    script = Path(__file__).with_name("against_player.py")
    command = ["unshare", "--net", "sh", "-c", setup, "sh", sys.executable, script]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    assert "lost: Cz" in run.stdout
