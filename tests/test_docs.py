"""The README's example runs, and the manual's lists are complete."""

import re
from pathlib import Path

import mne

import eegcomplete

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_example_in_the_readme_repairs_a_file(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {}
    with mne.use_log_level("WARNING"):
        raw = eegcomplete.datasets.simulate(20, n_channels=19, sfreq=100)
        spoiled, mask = eegcomplete.datasets.damage(raw, "floating")
        spoiled.save("sub-01_raw.fif")
        exec(example, names)
    assert names["log"].rebuilt == (raw.ch_names[mask.any(1).argmax()],)
    assert names["repaired"].info["bads"] == []


def test_the_links_in_the_readme_lead_to_files():
    targets = re.findall(r"\]\((?!https:)([^)#]+)", README)
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_api_page_lists_every_public_function_and_class():
    listed = set((ROOT / "docs" / "api.rst").read_text(encoding="utf-8").split())
    modules = eegcomplete, eegcomplete.datasets, eegcomplete.tensor, eegcomplete.viz
    public = {
        f"{module.__name__}.{name}".removeprefix("eegcomplete.")
        for module in modules
        for name in module.__all__
        if callable(getattr(module, name))
    }
    assert public - listed == set()
