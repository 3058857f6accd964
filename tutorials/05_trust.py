"""
5. How far to trust a repair
============================

A fill is an estimate. Read the error that the repair expects, test that on your own recording, and
write down what was done.
"""

# %%
# Load and repair
# ---------------
# Your own file is used with the damage that it has. To the others we add some.

import os
import tempfile
from pathlib import Path

import mne

import eegcomplete
from eegcomplete import datasets, viz

FILE = None  # your own recording, with its bad channels and spans marked

mne.set_log_level("WARNING")
if FILE:
    raw = truth = mne.io.read_raw(FILE, preload=True)
else:
    if os.environ.get("EEGCOMPLETE_DATA"):
        print("Real EEG: PhysioNet motor imagery (Schalk et al. 2004), subject 1")
        truth = datasets.load("motor_imagery")
    else:
        print("Simulated EEG")
        truth = datasets.simulate(120, sfreq=160)
    raw, _ = datasets.damage(truth, {"spans": 0.1, "dead": 0.03})

repaired, log = eegcomplete.repair(raw, uncertainty=True)

# %%
# Read the expected error
# -----------------------
# ``log.expected_error`` gives it for each channel, relative to the channel's RMS: 0 is exact, and 1
# is no better than a flat line. A fill over ``max_error`` is not accepted, and stays bad. Lower
# that limit if your analysis rests on single channels. ``log.expected_error_uv`` is the same in
# microvolts, to compare with the effect that you study.

print(f"At most {max(log.expected_error_uv.values()):.1f} µV")
fig = viz.plot_error(log, raw.info)

# %%
# With ``uncertainty=True``, ``log.std`` holds each repaired sample's standard deviation. This
# is the hardest channel. The truth that we hid should lie within the band about nine times in ten.

in_part = {name: error for name, error in log.expected_error.items() if name not in log.rebuilt}
hardest = sorted(in_part, key=in_part.get)[-3:]
fig = viz.plot_traces(
    truth, repaired, log, picks=hardest[-1], duration=3, label="Before" if FILE else "Truth"
)

# %%
# Test it
# -------
# The expected error is the model's own opinion. :func:`~eegcomplete.validate` hides good samples in
# the shapes of the recording's own damage, repairs them, and compares with what was measured. It
# scores a regression, the spline and interpolation in time on the same samples.

result = eegcomplete.validate(raw, repeats=1)  # more repeats are steadier
print(result)
fig = viz.plot_validation(result)

# %%
# The rows with a figure under "Expected" are those of ``repair``, named by what made the fill.
# Trust it where "Error" is low enough for your analysis, and trust the log where the two are close.
#
# Mind the power
# --------------
# The best guess at a waveform leaves out what cannot be predicted, so it has too little power.
# That shows most in the three hardest channels, which share the least with their neighbours. Each
# spectrum rests on a few seconds, so look at the trend.

fig = viz.plot_spectra(repaired, log, picks=hardest)

# %%
# For band power, ``fill="draw"`` adds a random draw of the unpredictable part. The waveform's error
# then grows, so keep the default for ERPs.

drawn, drawn_log = eegcomplete.repair(raw, fill="draw")
fig = viz.plot_spectra(drawn, drawn_log, picks=hardest)

# %%
# Some analyses suit neither fill: see :doc:`/limits`. ``log.repaired`` is the mask of the samples
# to leave out of them.
#
# Write it down
# -------------
# ``log.methods()`` drafts a paragraph from the estimators that made the fills. Add how you found
# the bad channels, the error that ``validate`` measured, and whether your result holds without the
# repaired data.

print(log.methods())

# %%
# Keep the log beside the data, since the recording itself does not say which samples were filled.
# A report holds the summary, the validation and figures like these in one page.

with tempfile.TemporaryDirectory() as folder:  # use your own folder
    log.save(Path(folder, "sub-01_log.h5"))

    report = mne.Report(title="sub-01")
    viz.add_to_report(report, raw, repaired, log, validation=result)
    report.save(Path(folder, "sub-01_report.html"), open_browser=False)
