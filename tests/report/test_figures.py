"""What the figures and "Meaning" choose to show."""

import numpy as np
import pandas as pd
import pytest

import fewdims
from fewdims.views.figures import GREY, choose_arrows, curve_axis, group_colours, group_ellipses
from fewdims.views.findings import findings, treatment

TERMS = ["1 Mo", "3 Mo", "6 Mo", "1 Yr", "2 Yr", "5 Yr", "10 Yr", "30 Yr"]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def smooth(names):
    places = np.linspace(-1, 1, len(names))
    return pd.DataFrame(noise(50, 2) @ [3 + 2 * places, places**2], columns=names)


def meaning(analysis):
    return next(finding.details for finding in findings(analysis) if finding.topic == "Meaning")


def test_the_longest_arrows_are_drawn_though_they_point_alike():
    tips = np.vstack([0.1 * noise(22, 2), [[0.8, 0.1], [0.79, 0.1], [0.78, 0.11]]])
    assert choose_arrows(tips)[:3] == [22, 23, 24]
    lengths = np.hypot(*tips.T)
    assert np.delete(lengths, choose_arrows(tips)).max() <= lengths[choose_arrows(tips)].min()


def test_a_band_of_a_spectrum_gets_one_arrow_and_its_floor_none():
    peak, floor = np.hanning(41)[:, None], 0.01 * noise(50, 2)
    assert choose_arrows(np.vstack([peak * [1, 0], floor, peak * [0, 0.7]])) == [20, 111]


@pytest.mark.parametrize(
    ("names", "title", "places"),
    [
        (TERMS, "Columns in order, 1 Mo to 30 Yr", range(1, 9)),
        ([f"{at} nm" for at in range(900, 1000, 2)], "Wavelength (nm)", range(900, 1000, 2)),
        ([str(at) for at in range(2000, 2010)], "Year", range(2000, 2010)),
        ([f"wl{at}" for at in range(1, 41)], "Columns in order, wl1 to wl40", range(1, 41)),
    ],
)
def test_ordered_variables_lie_on_a_named_axis(names, title, places):
    curve = curve_axis(fewdims.fit(smooth(names), 2))
    assert (curve.title, curve.places.tolist()) == (title, list(places))
    assert curve.names == (TERMS if names == TERMS else None)


def test_a_few_variables_are_no_curve_unless_both_names_and_loadings_say_so():
    assert curve_axis(fewdims.fit(smooth([f"Q{at}" for at in range(1, 9)]), 2)) is None
    assert curve_axis(fewdims.fit(smooth(list("abcdefgh")), 2)) is None
    assert curve_axis(fewdims.fit(pd.DataFrame(noise(50, 8), columns=TERMS), 3)) is None


def test_meaning_names_the_highest_bands_and_says_what_it_leaves_out():
    bands = [0.6 * np.hanning(80) ** 0.2, 0.7 * np.hanning(60) ** 0.2, np.hanning(21)]
    data = pd.DataFrame(noise(40, 1) * np.concatenate(bands)).add_prefix("b")
    assert meaning(fewdims.analyze(data, 1))[0].endswith(" and b146 to b154.")
    data = noise(400, 12) * 2.0 ** -np.arange(12)
    assert [sentence.split()[0] for sentence in meaning(fewdims.analyze(data, 6))] == [
        f"PC{n}" for n in range(1, 7)
    ]
    assert meaning(fewdims.analyze(data, 12))[-1] == "Not described here: 2 further components."


def test_an_unknown_group_is_grey_and_has_no_ellipse():
    sampler = fewdims.analyze(noise(40, 3), 2).sampler
    sex = sampler.colouring(["NA", "female", "male", ""] * 10)
    assert (sex.levels, group_colours(sex)[2]) == (["female", "male", "(missing)"], GREY)
    assert sex.values[:4].tolist() == [2, 0, 1, 2]
    assert list(group_ellipses(sampler.sample(), sex, [0, 1])) == [0, 1]
    assert sampler.colouring(["NA", "EU"] * 20).levels == ["EU", "NA"]


def test_a_cubes_outlier_is_named_by_its_pixel(tmp_path):
    cube = noise(12, 20, 1) * np.ones(8) + 0.1 * noise(12, 20, 8)
    cube[4, 16, 2] += 3
    np.save(tmp_path / "cube.npy", cube)
    sample = fewdims.analyze(tmp_path / "cube.npy", 1).sampler.sample()
    assert sample.names[sample.worst[0]] == "pixel (5, 17)"


def test_gaps_are_not_called_weights():
    data = noise(60, 4)
    data[:20, 0] = np.nan
    assert "weights" not in " ".join(treatment(fewdims.analyze(data, 2)))
    assert "(Kish)" in " ".join(treatment(fewdims.analyze(data[20:], 2, weights=np.linspace(0.5, 2, 40))))
