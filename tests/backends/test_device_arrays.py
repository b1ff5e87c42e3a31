"""Device arrays behave alike on every back end, so that code from a laptop runs on a GPU."""

import copy
import pickle

import numpy as np
import pytest

import gpulab
from tests.support import SAXPY_PTX

HOST = np.array([[3, -1, 4, 1], [5, 9, -2, 6], [5, 3, 8, 7]], np.float32)


@pytest.fixture
def a(backend):
    return gpulab.to_device(HOST)


@pytest.mark.parametrize(
    "expression",
    [
        *("a + a", "2 * a - 1.5", "a / 4", "a // 2", "a ** 2", "-a", "abs(a)", "a - a[0]", "a @ a.T"),
        *("np.float32(2) * a", "np.float32(4) < a", "a == 5", "(a > 0) & (a < 5)", "a.astype('i') << 2"),
        *("a[1]", "a[1, 2]", "a[::-1, 1:3]", "a[:0]", "a[None, ..., -1]", "a[a > 4]", "a[[2, 0]]", "a[np.array([1])]"),
        *("a.sum()", "a.sum(axis=0)", "a.max(1, keepdims=True)", "a.min()", "a.mean(0)", "a.argmax()", "a.std()"),
        *("(a > 0).all()", "(a > 8).any()", "a.cumsum()", "a.prod(0)", "a.clip(0, 4)", "a[0].dot(a[1])"),
        *("a.reshape(2, -1)", "a.T", "a.T.ravel()", "a.view(np.uint32)", "a.astype(np.float64)", "a.T.copy()"),
        *("(a * 1j).imag", "np.sqrt(abs(a))", "np.maximum(a, 2)", "np.add.reduce(a)", "np.sum(a, axis=1)"),
        *("np.where(a > 4, a, 0)", "np.concatenate([a, a])", "np.zeros_like(a)", "np.sort(a)", "np.nonzero(a > 4)[1]"),
        *("np.linalg.norm(a)", "np.allclose(a, a + 1)", "np.array_equal(a, a)", "np.allclose(a, HOST)"),
    ],
)
def test_an_expression_gives_numpys_answer_on_the_device(a, expression):
    expected = np.asarray(eval(expression, globals(), {"a": HOST}))
    result = eval(expression, globals(), {"a": a})
    assert type(result) is type(a) and (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result.get(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "statement",
    [
        *("a[1] = 7", "a[:, ::2] = a[:, 1::2].copy()", "a[a < 0] = 0", "a[[0, 2]] = a[1].copy()", "a[0, 0] = a[2, 2]"),
        *("a += 1", "a[1:] *= 2", "a.fill(3)", "a.T[1].fill(0)", "a.reshape(-1)[5] = 0", "a[1, 1:2][...] = 0"),
        *("a.view(np.int32)[0] = 0", "np.multiply(a, 3, out=a)", "a.sort()", "a.copy().fill(0)", "(a + 0).fill(0)"),
    ],
)
def test_a_statement_changes_the_array_as_it_would_numpys(a, statement):
    expected, address = HOST.copy(), a.data.ptr
    exec(statement, globals(), {"a": expected})
    exec(statement, globals(), names := {"a": a})
    assert names["a"] is a and a.data.ptr == address
    assert np.array_equal(a.get(), expected)


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        *((text, TypeError) for text in ("np.asarray(a)", "np.array(a)", "np.testing.assert_allclose(a, HOST)")),
        *((text, TypeError) for text in ("a + HOST", "HOST * a", "a == HOST", "np.add(a, HOST)", "a + [1, 2, 3, 4]")),
        *((text, TypeError) for text in ("np.concatenate([a, HOST])", "np.array_equal(a, HOST)", "hash(a)")),
        ("HOST.copy()[...] = a", TypeError),
        ("a[0] = HOST[1]", ValueError),
        ("a.set(HOST.astype('d'))", TypeError),
        ("a.set(HOST[0])", ValueError),
        ("a.set(HOST.tolist())", TypeError),
        ("a[:, :2].set(HOST[:, :2].copy())", RuntimeError),
        ("bool(a)", ValueError),
        ("a[3]", IndexError),
    ],
)
def test_what_cupy_refuses_is_refused(a, statement, error):
    with pytest.raises(error):
        exec(statement, globals(), {"a": a})
    assert np.array_equal(a.get(), HOST)


def test_get_and_set_copy(a):
    a.get()[...] = 0
    a[1].set(row := np.ones(4, "f"))
    row[...] = 2
    assert a.get(out=np.empty_like(HOST)).tolist() == [HOST[0].tolist(), [1] * 4, HOST[2].tolist()]


def test_one_element_is_a_view_that_converts_to_python(a):
    element = a[1, 2]
    a[1, 2] = 2.5
    assert (float(element), int(element), element.item(), bool(element), f"{element:.2f}") == (
        2.5,
        2,
        2.5,
        True,
        "2.50",
    )
    assert [row.tolist() for row in a[::2]] == HOST[::2].tolist() and str(a[0]) == str(HOST[0])


def test_views_have_addresses_within_their_array(a):
    assert [view.data.ptr - a.data.ptr for view in (a[1], a[2, 1], a.T, a.ravel()[3:], a[::-1])] == [16, 36, 0, 12, 32]
    assert a.data.ptr % 256 == 0 and (len(a), a.ndim, a.size, a.nbytes, a.T.strides) == (3, 2, 12, 48, (4, 16))


def test_a_kernel_writes_to_views_and_reads_results(a):
    saxpy = gpulab.compile_ptx(SAXPY_PTX)["saxpy"][1, 4]
    saxpy(2.0, (a[0] + 1)[:], a[2], 4)
    saxpy(1.0, a[0].data.ptr, a[1].data.ptr, 4)
    assert np.array_equal(a.get(), [HOST[0], HOST[0] + HOST[1], 2 * (HOST[0] + 1) + HOST[2]])
    with pytest.raises(gpulab.LaunchError, match="contiguous"):
        saxpy(2.0, a[0], a[:, 0], 3)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_copies_and_pickles_have_their_own_memory(a, duplicate):
    twin = duplicate(a)
    a.fill(0)
    assert type(twin) is type(a) and np.array_equal(twin.get(), HOST)


@pytest.mark.filterwarnings("error")
def test_arithmetic_gives_no_warnings(a):
    assert np.isinf((a / 0).get()).all()


def test_a_simulated_array_says_where_it_is(sim):
    assert repr(gpulab.to_device(HOST[0, :2])) == "array([ 3., -1.], dtype=float32, device='simulator')"
