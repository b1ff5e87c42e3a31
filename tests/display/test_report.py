import base64
import io
import re
from html.parser import HTMLParser

import matplotlib.image

from gpulab.display.figure import Plot
from gpulab.display.report import Note, Problem, Report, Table

HOSTILE = '%r<8> & "</script><b>" $L1 $L2'


def test_markup_in_any_field_stays_text():
    class Reader(HTMLParser):
        text = ""

        def handle_data(self, data):
            self.text += data

    parts = [Table([HOSTILE], [[HOSTILE]]), Note(HOSTILE), Note(HOSTILE, warning=True), Problem(HOSTILE, HOSTILE)]
    report = Report(HOSTILE, HOSTILE, parts)
    reader = Reader()
    reader.feed(report._repr_html_())
    assert reader.text.count(HOSTILE) == repr(report).count(HOSTILE) == 8


def test_text_tables_line_up_and_empty_ones_are_left_out():
    tables = [Table(["Name", "N"], [["a", "100"], ["longer", "2"]], numeric=["N"]), Table(["Unused"], [])]
    assert repr(Report("Title", "more", tables)) == "Title: more\n  Name      N\n  a       100\n  longer    2"


def test_a_plot_is_a_picture_in_html_and_a_description_in_text():
    plot = Plot(2, 1)
    plot.panel().plot([0, 1])
    report = Report("Title", parts=[plot.picture(HOSTILE)])
    png = base64.b64decode(re.search(r'base64,([^"]+)"', report._repr_html_())[1])
    pixels = matplotlib.image.imread(io.BytesIO(png))
    assert (pixels[0, 0, 3], pixels[..., 3].max()) == (0, 1)  # Ink on a transparent background
    assert "<b>" not in report._repr_html_().partition("<img")[2]
    assert repr(report) == f"Title\n{HOSTILE}"
