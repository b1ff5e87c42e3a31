from html.parser import HTMLParser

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
