import re

import numpy as np
import pytest
from IPython.utils.capture import capture_output

import gpulab
from gpulab.errors import OutOfMemory
from gpulab.fft import cache
from gpulab.fft.plotting import draw
from gpulab.fft.recording import Log
from tests.fft.cases import assert_close, noise


@pytest.fixture
def run(shell, backend):
    """Run a cell, and return its value with what it displayed as text and as HTML."""

    def run(cell):
        with capture_output() as captured:
            result = shell.run_cell(cell)
        result.raise_error()
        return result.result, *(
            "\n".join(o.data.get(kind, "") for o in captured.outputs) for kind in ("text/plain", "text/html")
        )

    cache.release()
    shell.display_formatter.active_types = ["text/plain", "text/html"]
    shell.user_ns.update(gpulab=gpulab, fs=8000, z=noise((6, 10)))
    shell.user_ns["tone"] = np.cos(2 * np.pi * 1000 * np.arange(4000) / 8000).astype("float32")
    yield run
    shell.display_formatter.active_types = ["text/plain"]


def test_the_line_magic_runs_binds_and_reports(shell, run, backend):
    value, text, html = run("%cufft rfft tone -o X -n p --verify --plot --rate fs")
    assert value is None
    assert_close(shell.user_ns["X"], np.fft.rfft(shell.user_ns["tone"]))
    assert np.array_equal(shell.user_ns["p"](shell.user_ns["tone"]), shell.user_ns["X"])
    for words in ("R2C, rank 1, length 4000, batch 1", "2^5 x 5^3", "made here", "1 call", "1 kHz", "0.0 dB"):
        assert words in text and words in html
    assert 0 < float(re.search(r"Error +(\S+),", text)[1]) < 1e-6 and "<img" in html
    assert ("of a device copy" in text, "this ran on the CPU" in text) == (backend == "gpu", backend == "sim")
    assert "reused from before" in run("%cufft rfft tone")[1]
    assert "made here" in run("%cuda_modules --reset\n%cufft rfft tone")[1]


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("fft z --axes 0 --norm ortho", lambda z: np.fft.fft(z, axis=0, norm="ortho")),
        ("--axes -2 ifft z --tune", lambda z: np.fft.ifft(z, axis=0)),
        ("irfftn z --axes 1,0", lambda z: np.fft.irfftn(z, axes=(1, 0))),
        ("fftn z[1:, :5] --axes (0, 1)  # a comment", lambda z: np.fft.fftn(z[1:, :5])),
        ("fftn (z + 1) --axes [0]", lambda z: np.fft.fft(z + 1, axis=0)),
        ("fft {'a': z, 'b )': 2 * z}[\"b )\"]  # it's (one", lambda z: np.fft.fft(2 * z)),
        ("fft z[[row for row in (0, 2)], :]", lambda z: np.fft.fft(z[[0, 2]])),
        ("fft np.array([row for row in z]) --axes=[ 0 ]", lambda z: np.fft.fft(z, axis=0)),
        ("fft 'z + z[0]'", lambda z: np.fft.fft(z + z[0])),
        ("hfft gpulab.to_device(z) --plot --verify", np.fft.hfft),
    ],
)
def test_the_flags_are_numpys_keywords(shell, run, line, answer):
    run(f"%cufft -o Z {line}")
    assert_close(shell.user_ns["Z"], answer(shell.user_ns["z"]))


def test_the_cell_magic_reports_each_transform_and_gives_the_cells_value(shell, run):
    cell = "%%cufft fft z --verify\nfor _ in range(6): a = plan(z)\nd = gpulab.to_device(a)\ngpulab.fft.ifft(d, out=d)\nd.shape"
    value, text, _ = run(cell)
    assert value == (6, 10)
    assert re.findall(r"^(\w+): complex64", text, re.M) == ["fft", "ifft"]
    assert "6 calls" in text and "the first 4 calls" in text and "Warning" not in text
    assert_close(shell.user_ns["d"], shell.user_ns["z"])


@pytest.mark.parametrize(("body", "value"), [("'é'; # quiet", None), ("1 # loud;", 1), ("(1 +\n1) ;\n# end", None)])
def test_a_semicolon_silences_the_cells_value_as_in_any_cell(run, body, value):
    assert run(f"%%cufft\n{body}")[0] == value


def test_an_error_in_the_cells_own_code_shows_none_of_gpulabs_frames(shell):
    with capture_output() as captured:
        shell.run_cell("%%cufft\n1 / 0")
    assert "ZeroDivisionError" in captured.stdout and "fourier.py" not in captured.stdout


def test_a_cell_sees_the_calls_of_a_line_magic_inside_it(run):
    text = run("%%cufft --verify\n%cufft fft z")[1]
    assert (text.count("1 call"), text.count("Error")) == (2, 1)


def test_a_cell_with_no_transform_says_so_and_one_with_many_stays_short(run):
    value, text, _ = run("%%cufft\nnp.fft.fft(z);")
    assert value is None and "No transforms" in text
    text = run("%%cufft\nfor n in range(2, 22): gpulab.fft.fft(z, n)")[1]
    assert (text.count("Step 1"), "4 more plans" in text) == (16, True)


@pytest.mark.cuda_cpp
def test_verify_applies_the_expressions_too(run):
    plan = "gpulab.fft.plan('rfft', tone, 'v * w[k]', 'v * k', {'w': tone[:3000]}, n=3000)"
    text = run(f"%%cufft --verify\n{plan}(tone);")[1]
    assert "apply v * w[k]" in text and 0 < float(re.search(r"Error +(\S+),", text)[1]) < 1e-5


def test_verify_warns_of_more_than_rounding(run):
    assert "more than rounding" in run("%cufft fft np.full(8, 3e38, 'F') --verify")[1]


@pytest.mark.parametrize(
    "call",
    [
        "fft(tone.astype('d') * 1e200)",
        "fft(tone.astype('d') * 1e-200)",
        "fft(gpulab.to_device(z.astype('D')), out=gpulab.to_device(z))",
    ],
)
def test_verify_takes_extreme_values_and_a_narrow_out_for_rounding(run, call):
    text = run(f"%%cufft --verify\ngpulab.fft.{call};")[1]
    assert 0 < float(re.search(r"Error +(\S+),", text)[1]) < 1e-6 and "more than rounding" not in text


@pytest.mark.parametrize("failure", [OutOfMemory("The GPU is out of memory."), MemoryError()])
@pytest.mark.parametrize(
    ("step", "word"), [("recording.reduce_spectrum", "plotted"), ("verifying.error_of", "verified")]
)
def test_no_room_to_examine_a_call_does_not_run_it_again(shell, run, monkeypatch, step, word, failure):
    def fail(*_):
        raise failure

    monkeypatch.setattr(f"gpulab.fft.{step}", fail)
    text = run("%%cufft --plot --verify\nd = gpulab.to_device(z)\ngpulab.fft.fft(d, out=d);")[1]
    assert_close(shell.user_ns["d"], np.fft.fft(shell.user_ns["z"]))
    assert "1 call" in text and f"not {word}: memory ran out" in text


def test_the_plans_that_cupy_adds_are_listed(shell, cupy):
    cupy.fft.config.get_plan_cache().clear()
    shell.user_ns.update(cupy=cupy, d=cupy.ones((3, 22, 64), "complex64"))
    cupy.fft.fft(shell.user_ns["d"])
    with capture_output() as captured:
        shell.run_cell("%%cufft\ncupy.fft.fft(d); cupy.fft.rfft(d.real, 1021); _ = cupy.fft.fft2(d)").raise_error()
    text = captured.outputs[0].data["text/plain"]
    assert (
        "added 2 plans" in text
        and re.search(r"R2C +1021 +66 +1021 +1024", text)
        and re.search(r"C2C +22 x 64 +3 ", text)
    )


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("%cufft", "needs a kind"),
        ("%cufft fft", "needs a kind"),
        ("%cufft ffft z", "Did you mean"),
        ("%cufft z fft", "cannot evaluate the array fft"),
        ("%cufft fft nothing", "NameError"),
        ("%cufft fft z --axes 0,1", "one axis"),
        ("%cufft fft z --axes 5", "axis 5"),
        ("%cufft fft z --norm x", "ortho"),
        ("%cufft fft z --rate -1", "positive"),
        ("%cufft fft z --range 5", "lowest frequency and the highest"),
        ("%cufft fft z --range 1k,2k", "give --rate too"),
        ("%cufft filter z", "needs a second array"),
        ("%cufft fft z z", "takes one array"),
        ("%cufft fft z --mode same", "only for convolve"),
        ("%cufft fft z -o 3x", "name"),
        ("%cufft fft z -o a -n a", "both"),
        ("%cufft fft z - 1", "in parentheses"),
        ("%cufft fft z[0", "SyntaxError"),
        ("%cufft fft z --plt", "unrecognized"),
        ("%cufft rfft z -o x", r"\.real"),
        ("%%cufft -o X\npass", "magic's line"),
    ],
)
def test_a_mistake_is_short_and_binds_nothing(shell, run, cell, words):
    before = shell.user_ns["x"]
    with pytest.raises((gpulab.GpuLabError, ValueError, TypeError), match=words) as caught:
        run(cell)
    assert "gpulab/" not in "".join(caught.value._render_traceback_()) and shell.user_ns["x"] is before


def test_an_error_in_the_cell_has_the_editors_line_and_closes_the_log(run):
    with pytest.raises(gpulab.GpuLabError) as caught:
        run("%%cufft\n\na = 1\ngpulab.fft.plan('fft', z, store='')")
    assert caught.value._render_traceback_()[-2].startswith("At line 4:")
    assert gpulab.fft.recording.logs == []


def spectra(kind, x, **keywords):
    with Log(plot=True) as log:
        getattr(gpulab.fft, kind)(gpulab.to_device(x), **keywords)
    return next(iter(log.records.values())).spectra


@pytest.mark.parametrize(("n", "frequency"), [(9, -4), (10, -5), (100_001, 50_000), (100_000, -31_234)])
def test_a_line_is_drawn_at_its_frequency_and_level(backend, n, frequency):
    (plot,) = draw(spectra("fft", np.exp(2j * np.pi * frequency * np.arange(n) / n)), rate=n)
    at, levels = plot.axes[0].lines[0].get_data()
    assert len(at) <= 2050 and (np.diff(at) > 0).all()
    assert abs(at[levels.argmax()] - frequency) <= n / 4000 and abs(levels.max()) < 1e-6


@pytest.mark.parametrize("kind", ["fft2", "rfft2"])
def test_two_dimensions_are_an_image_that_keeps_its_peak(backend, kind):
    row, column = np.indices((500, 900))
    wave = np.exp(2j * np.pi * (-0.2 * row + 0.1 * column))
    (spectrum,) = spectra(kind, wave if kind == "fft2" else wave.real)
    y, x = np.unravel_index(spectrum.levels.argmax(), spectrum.levels.shape)
    assert spectrum.rows.edges[y] < -0.2 < spectrum.rows.edges[y + 1]
    assert spectrum.columns.edges[x] < 0.1 < spectrum.columns.edges[x + 1]
    assert spectrum.is_image and spectrum.levels.size < 130_000 and len(draw([spectrum], None)[0].axes) == 2


def test_an_inverse_is_drawn_as_cropped_though_an_axis_repeats(sim):
    (spectrum,) = spectra("ifftn", noise((12, 17)), s=(12, 2, 6), axes=(1, 0, 0))
    assert spectrum.levels.shape == (12, 6)
    assert all((np.diff(scale.edges) > 0).all() for scale in (spectrum.rows, spectrum.columns))


@pytest.mark.parametrize(
    "x", [np.zeros(8), np.full(8, np.nan), np.ones(1), np.ones((9, 3)), np.ones((2, 2, 1), "int8")]
)
@pytest.mark.parametrize("kind", ["fftn", "ifft", "rfft"])
def test_any_spectrum_can_be_drawn(shell, run, kind, x):
    shell.user_ns["x"] = x
    assert "<img" in run(f"%cufft {kind} x --plot")[2]


def listed(text):
    """The rows of the table of peaks, as their words."""
    rows = text.partition("strongest peaks:\n")[2].split("\n")[1:]
    return [row.split()[1:] for row in rows if row.startswith("  ")]


@pytest.mark.parametrize("n", [4096, 48_000, 50_001])
@pytest.mark.parametrize("kind", ["rfft", "fft"])
def test_peaks_are_listed_as_amplitudes_at_any_length(shell, run, backend, kind, n):
    time = np.arange(n) / 48_000
    shell.user_ns["x"] = (3 + np.sin(2 * np.pi * 440 * time) + 0.5 * np.sin(2 * np.pi * 5000 * time)).astype("f")
    offset, low, high = listed(run(f"%cufft {kind} x --plot --rate 48k")[1])
    assert [float(row[0]) for row in (offset, low, high)] == pytest.approx([0, 440, 5], rel=2e-3)
    assert [float(row[2]) for row in (offset, low, high)] == pytest.approx([9.5, 0, -6], abs=0.15)


@pytest.mark.parametrize(("window", "n", "level"), [(np.hanning, None, -6), (np.ones, 8192, 0)])
def test_a_window_or_padding_gives_one_peak_and_no_side_lobes(sim, window, n, level):
    (spectrum,) = spectra("rfft", window(1000) * np.cos(2 * np.pi * 0.1234 * np.arange(1000)), n=n)
    ((_, frequency, amplitude),) = spectrum.peaks
    assert frequency == pytest.approx(0.1234, abs=5e-5) and 20 * np.log10(amplitude) == pytest.approx(level, abs=0.4)


def test_noise_has_no_peaks_but_its_highest_point(sim):
    assert len(spectra("fft", noise(1 << 16))[0].peaks) == 1


@pytest.mark.parametrize(
    ("flags", "scale", "limits", "count"),
    [("--plot", "log", (1, 24e3), 2), ("--range 0.3k,600", "linear", (300, 600), 1), ("--log --range 100,2kHz", "log", (100, 2e3), 2)],
)  # fmt: skip
def test_the_range_and_a_logarithmic_axis_can_be_chosen(shell, run, backend, monkeypatch, flags, scale, limits, count):
    drawn, time = [], np.arange(48_000) / 48_000
    monkeypatch.setattr("gpulab.fft.plotting.draw", lambda *given: drawn.extend(draw(*given)) or drawn)
    shell.user_ns["x"] = np.sin(2 * np.pi * 440 * time) + np.sin(2 * np.pi * 1000 * time)
    assert len(listed(run(f"%cufft rfft x --rate 48k {flags}")[1])) == count
    (axes,) = drawn[0].axes
    assert axes.get_xscale() == scale and axes.lines[0].get_xdata()[[0, -1]] == pytest.approx(limits, rel=0.02)
    assert len(axes.texts) == count


@pytest.mark.parametrize("kind", ["fft2", "rfft2"])
def test_peaks_in_two_dimensions_have_both_coordinates(shell, run, backend, kind):
    row, column = np.indices((300, 500))
    waves = np.cos(2 * np.pi * (-0.2 * row + 0.1 * column)) + 0.1 * np.cos(2 * np.pi * 0.3123 * row)
    shell.user_ns["x"] = waves + 0.1 * noise(waves.shape, "d")
    found = [list(map(float, words[:3])) for words in listed(run(f"%cufft {kind} x --plot")[1])]
    assert np.allclose(found, [[-0.2, 0.1, 0], [0.3123, 0, -20]], atol=[2e-4, 2e-4, 0.2])


@pytest.mark.cuda_cpp
def test_filter_and_convolve_are_kinds_too(shell, run, backend):
    x, h = noise(256, "f"), noise(129, "f", 1)
    shell.user_ns.update(x=x, h=h)
    assert "gpulab's block kernel" in run("%cufft filter x h -o y --verify --plot")[1]
    assert_close(shell.user_ns["y"], np.fft.irfft(np.fft.rfft(x) * h))
    text = run("%cufft convolve x h[:9] --mode same -o y -n again --verify --plot")[1]
    assert "overlap-save" in text and "more than rounding" not in text and listed(text)
    assert_close(shell.user_ns["again"](x), np.convolve(x, h[:9], "same"))


@pytest.mark.cuda_cpp
def test_integers_are_verified_and_a_power_has_a_powers_decibels(shell, run):
    assert "Error" in run("%cufft convolve [1,2,3] [1,2] --verify")[1]
    time, tones = np.arange(1000) / 1000, [(200, 1), (204, 1), (207, 1), (400, 0.01)]
    shell.user_ns["x"] = 2000 + sum(size * np.sin(2 * np.pi * at * time) for at, size in tones)
    text = run('%%cufft --plot\ngpulab.fft.plan("rfft", x - 2000, store="norm(v)", dtype="d")(x - 2000);')[1]
    assert listed(text)[0][1] == "54.0"
    assert sorted(float(row[0]) for row in listed(run("%cufft rfft x --plot")[1])) == [0, 0.2, 0.204, 0.207, 0.4]


def test_a_tone_on_its_bin_is_not_refined_by_rounding_noise(shell, run):
    shell.user_ns["x"] = np.sin(2 * np.pi * 179 * np.arange(1024) / 1024)
    assert listed(run("%cufft rfft x --plot")[1])[0][1:] == ["0.0", "dB", "1"]


@pytest.mark.cuda_cpp
@pytest.mark.parametrize(("store", "is_signed"), [("20 * log10f(abs(v) + 1e-9f)", True), ("norm(v)", False)])
def test_a_plot_says_when_it_has_dropped_a_results_signs(shell, run, backend, store, is_signed):
    shell.user_ns["x"] = np.sin(np.arange(1024) * np.pi / 8, dtype="f")
    text = run(f'%%cufft --plot\ngpulab.fft.plan("rfft", x, store="{store}", dtype="f")(x);')[1]
    assert ("has negative values" in text) == is_signed and "strongest peaks" in text
