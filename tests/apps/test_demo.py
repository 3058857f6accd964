import re

from eegcomplete.apps.demo import run_demo


def test_the_demo_leads_with_one_call_that_removes_most_of_the_error(tmp_path, capsys):
    run_demo(tmp_path / "demo.png")
    said = capsys.readouterr().out
    assert said.index("simulated") < said.index('detect="all"') < said.index("interpolation")
    before, after = map(float, re.search(r"(\S+) before, (\S+) after", said).groups())
    assert after < 0.6 < 2 < before
    assert float(re.search(r"replaced: (\S+)%", said)[1]) < 2
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
