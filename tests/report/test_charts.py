import numpy as np

from fastmargin.learning.curves import Curves
from fastmargin.learning.metrics import Roc, RocBand
from fastmargin.report import charts


def test_a_box_plot_has_tukeys_whiskers():
    plot = charts.box_plot("", {"a": np.array([10, 20, 30, 40, 50, 100, np.nan]), "b": np.ones(0)})
    assert plot.boxes == [charts.Box("a", 6, [10, 20, 35, 50, 50], [100])]
    assert plot.ticks[-1] == (100, "100")


def test_a_roc_curve_rises_from_the_bottom_left_and_its_band_stays_on_the_axes():
    (line,) = charts.roc_chart({"a": RocBand((0, 0.25, 1), (0, 0.9, 1), (0, 0.2, 0))}).lines
    assert line.points == "0,100 0,100 25,10 100,0"
    assert line.band == "0,100 0,100 25,0 100,0 25,30 0,100"


def test_a_curve_of_many_points_takes_no_more_room_than_can_be_seen():
    rates = np.linspace(0, 1, 100_000)
    (line,) = charts.roc_chart({"a": Roc(rates, rates**0.2)}).lines
    assert len(line.points.split()) <= 802


def test_a_learning_curve_has_whole_epochs_and_skips_what_is_unknown():
    curves = Curves({"loss": [2.0, 1.0]}, {"loss": [np.nan, 1.5]}, 1)
    chart = charts.learning_chart(curves, "")
    assert [text for _, text in chart.x_ticks] == ["0", "1", "2"]
    assert [line.points for line in chart.lines] == ["50,0 50,0 100,50", "100,25 100,25"]
