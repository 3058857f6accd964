"""The pages in a real browser, opened as files with no network."""

import os
import shlex
import shutil

import mne
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

import eegcomplete
from eegcomplete.apps.cli import main
from eegcomplete.signals.causes import CAUSES

NAME = "=</script><img src=x>"
FLAGS = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1300,900
"""


@pytest.fixture(scope="module")
def chromium():
    options, driver = webdriver.ChromeOptions(), shutil.which("chromedriver")
    if not (driver and shutil.which("chromium")):
        pytest.skip("chromium and chromedriver are not installed")
    options.binary_location = shutil.which("chromium")
    for flag in [*FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


class Tab:
    def __init__(self, browser, downloads):
        self.browser, self.downloads = browser, downloads
        folder = {"behavior": "allow", "downloadPath": str(downloads)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", folder)

    def open(self, path):
        self.browser.get(path.resolve().as_uri())

    def one(self, selector):
        return self.browser.find_element("css selector", selector)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return [node.text for node in self.all(selector) if node.is_displayed()]

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def follow(self, label, title):
        self.browser.find_element("link text", label).click()
        self.wait(lambda: title in self.browser.title)

    def wait(self, condition):
        return WebDriverWait(self.browser, 30, 0.05).until(lambda _: condition())

    def saved(self):
        return self.wait(lambda: next(self.downloads.glob("*.tsv"), None))


@pytest.fixture
def tab(chromium, tmp_path):
    yield Tab(chromium, tmp_path / "Downloads")
    chromium.execute_script("localStorage.clear()")
    assert chromium.get_log("browser") == []  # no error, and no request that failed


@pytest.fixture
def study(small):
    """Subject 01 is clean, 02 has no page, and 03 has a bad channel and three flat stretches."""
    raw = small.raw.rename_channels({"Pz": NAME})
    raw.set_annotations(mne.Annotations(range(2, 14), 1, ["<b>a", "b"] * 6))
    small.add(raw)
    small.add(raw, subject="02", fresh=False)
    raw["Fz", 300:400] = raw["Fz", 1200:1250] = raw[NAME, 900:1000] = 0
    raw.info["bads"] = ["C3"]
    small.add(raw, subject="03", fresh=False)
    small.line = ["bids", str(small.root), str(small.out), "--subjects", "01", "03", "--no-study"]
    assert main([*small.line, "--limit", "repaired_percent=5"]) == 0
    return small


def test_the_study_page_sorts_filters_and_leads_to_the_stretch(tab, study):
    tab.open(study.out / "report.html")
    names = "#recordings tbody th"
    tab.one("#recordings thead th:nth-child(3) button").click()
    assert tab.texts(names) == ["sub-03 task-a", "sub-01 task-a", "sub-02 task-a"]
    tab.one("#recordings thead th:nth-child(3) button").click()
    assert tab.texts(names) == ["sub-01 task-a", "sub-03 task-a", "sub-02 task-a"]
    Select(tab.one("#state")).select_by_visible_text("pending")
    assert tab.texts(names) == ["sub-02 task-a"]
    Select(tab.one("#state")).select_by_index(0)
    tab.one("#search").send_keys("FLAT fz")
    assert tab.texts(names) == ["sub-03 task-a"]
    assert tab.texts(".map tbody th") == ["sub-03 task-a !"]
    assert tab.texts("#electrodes tbody th") == ["C3", "Fz", NAME]
    assert shlex.split(tab.one("#command").text)[1:-2] == study.line
    colour = tab.one("#electrodes tbody tr:nth-child(2) i").value_of_css_property(
        "background-color"
    )

    tab.one(".map td[title^=Fz] a").click()
    tab.wait(lambda: "sub-03" in tab.browser.title)
    assert tab.one("#about").text.startswith("Fz: flat for 1 s from 3.00 s")
    assert tab.one("#about .swatch").value_of_css_property("background-color") == colour
    assert tab.one("#map .current").get_attribute("fill") == CAUSES["flat"].colour
    assert shlex.split(tab.one("#command").text)[1:-2] == study.line
    tab.follow("Previous recording", "sub-01")
    tab.follow("Next recording", "sub-03")
    tab.follow("Study", "small")
    tab.follow("Show", "sub-03")
    assert tab.one("#about").text.startswith("C3: bad channel throughout")

    narrow = {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    tab.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", narrow)
    for page in study.out.rglob("*.html"):
        tab.open(page)
        assert tab.browser.execute_script("return document.documentElement.scrollWidth") <= 360
        assert not tab.all("img, b")
    tab.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_decisions_by_key_and_click_are_saved_and_applied(tab, study):
    tab.open(study.one("sub-03*report.html"))
    assert tab.texts("#stretches td:nth-child(2)") == ["C3", "Fz", NAME, "Fz"]
    assert not tab.one("#decide").is_enabled()
    tab.press(Keys.ARROW_RIGHT, "x")
    assert (tab.one("#excerpt").text, tab.one("#tally").text) == ("2 of 5", "0 of 4 changed")

    tab.press("j")
    assert len(tab.all("#traces .neighbour")) == 4
    assert {"F3", "F4"} & {*tab.texts("#traces text")}
    first, last = tab.browser.execute_script("return view.stretch.excerpts[0].window")
    drawn = np.array(tab.browser.execute_script("return tracesOf(view.stretch.excerpts[0])"))
    true = [
        1e6 * raw.get_data("Fz", first, last)[0] for raw in (study.raw, study.result("*03*.vhdr"))
    ]
    np.testing.assert_allclose(np.diff(drawn[:3]), np.diff([*true, true[0] - true[1]]), atol=0.02)

    tab.press("x", Keys.ARROW_DOWN, "x", "x")
    tab.all("#stretches input")[3].click()
    assert tab.one("#tally").text == "2 of 4 changed, not saved"
    tab.browser.refresh()
    assert [box.is_selected() for box in tab.all("#stretches input")] == [True, False, True, False]
    tab.press("s")
    assert tab.saved().name == study.one("sub-03*faults.tsv").name
    assert main([*study.line, "--reviewed", str(tab.downloads)]) == 0
    log = eegcomplete.read_log(study.one("sub-03*log.h5"))
    assert {*log.expected_error} == {"C3", NAME}
    tab.open(study.one("sub-03*report.html"))
    tab.press("j")
    assert (tab.one("#decide").text, tab.one("#tally").text[:4]) == ("Accept", "0 of")
    assert "left as recorded" in tab.one("#about").text


def test_one_file_of_epochs_is_reviewed_and_a_suspect_accepted(tab, make_epochs, tmp_path):
    epochs = make_epochs(30)
    data = epochs.get_data(copy=False)
    data[:, epochs.ch_names.index("C3")] += np.random.default_rng(0).normal(
        0, 1e-4, data[:, 0].shape
    )
    data[4, epochs.ch_names.index("Fz")] = 0
    data[7, :, 10:12] = np.nan
    epochs.save(source := tmp_path / "in-epo.fif")
    line = ["repair", str(source), str(tmp_path / "out-epo.fif"), "--overwrite"]
    assert main([*line, "--report"]) == 0
    tab.open(tmp_path / "out-epo_report.html")
    assert tab.texts("#stretches td:nth-child(2)") == ["Fz", "16 channels", "C3"]
    tab.one("#decide").click()
    tab.all("#stretches input")[2].click()
    tab.one("#save").click()
    assert main([*line, "--faults", str(tab.saved())]) == 0
    log = eegcomplete.read_log(tmp_path / "out-epo_log.h5")
    assert (log.rebuilt, sorted(log.causes)) == (("C3",), ["given", "nan"])
