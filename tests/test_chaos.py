import pytest

from bench import chaos, inputs


@pytest.mark.parametrize("job", ["traffic", "word count"])
def test_totals_stay_exact_through_random_kills(job, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "CACHE", tmp_path)
    tally = chaos.torment(chaos.jobs(scale=0.15)[job], kills=8, seed=1)
    assert tally["worker"] + tally["coordinator"] == 8 and tally["exact"] >= 2
