"""The trials of a check, and what an instructor can ask for."""

import pickle
import random
import re

import numpy as np
import pytest

import gpulab
from tests.exercises.support import as_text, blocks_of, failure, module_of, modules_freed  # noqa: F401

pytestmark = pytest.mark.cuda_cpp
SOURCE = """\
#define UNARY(name) __global__ void name(float* a, float* out, int n)
UNARY(copy) { INDEX if (i < n) out[i] = a[i]; }
UNARY(spoils) { INDEX if (i < n) { out[i] = a[i]; if (i == 70) a[i] = 0; } }
UNARY(drops_full) { INDEX if (blockIdx.x < gridDim.x - 1 || threadIdx.x < n % 64) out[i] = a[i]; }
UNARY(drops_lone) { INDEX if (i < n - (n > 1 && n % 64 == 1)) out[i] = a[i]; }
UNARY(all_blocks) { for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = a[i]; }
UNARY(largest) { float m = a[0]; for (int j = 1; j < n; j++) m = fmaxf(m, a[j]); *out = m; }
UNARY(largest_from_0) { float m = n > 1 ? 0 : a[0]; for (int j = 0; j < n; j++) m = fmaxf(m, a[j]); *out = m; }
UNARY(least_from_0) { float m = n > 1 ? 0 : a[0]; for (int j = 0; j < n; j++) m = fminf(m, a[j]); *out = m; }
UNARY(atomic_sum) { INDEX if (i < n) atomicAdd(out, a[i]); }
__global__ void two(const float* a, float* twice, int* count, int n) {
    INDEX if (i < n) { twice[i] = 2 * a[i]; if (a[i] > 0) atomicAdd(count, 1); }
}
__global__ void keep(const float* a, float* kept, int* count, int n) { INDEX if (i < n && a[i] > 0) kept[atomicAdd(count, 1)] = a[i]; }
__global__ void saxpy(float a, const float* x, float* y, int n) { INDEX if (i < n) y[i] += a * x[i]; }
__constant__ float taps[4] = {9, 9, 9, 9};
struct Item { char tag; float value; };
__global__ void values(const Item* a, float* out, int n) { INDEX if (i < n) out[i] = a[i].value; }
UNARY(weigh) { INDEX if (i < n) out[i] = a[i] * taps[i % 3]; }
"""
COPY = gpulab.Exercise(lambda a: a, [200], blocks_of(64))


def kernel(name):
    return module_of(SOURCE)[name]


def by_one_thread(reference):
    return gpulab.Exercise(reference, [24], lambda n: (1, 1))


def test_the_inputs_are_the_same_every_time_and_a_seed_changes_them(sim):
    seen = []
    exercise = gpulab.Exercise(
        lambda a: seen.append(a.tobytes()) or a,
        [2],
        blocks_of(64),
        inputs=lambda n, rng: [np.float32(np.random.rand(n) + random.random() + rng.random(n))],
    )

    def inputs_of(**seed):
        seen.clear()
        assert "another verdict" not in repr(exercise.check(kernel("copy"), **seed))
        return set(seen)

    np.random.seed(5)
    assert inputs_of() == inputs_of() and inputs_of(seed=3) == inputs_of(seed=3) and not inputs_of() & inputs_of(seed=3)
    assert np.random.rand() == np.random.RandomState(5).rand()


def test_inputs_from_a_generator_that_cannot_be_seeded_are_pointed_out(sim):
    rng = np.random.default_rng(1)
    exercise = gpulab.Exercise(lambda a: a, [2], blocks_of(64), inputs=lambda n: [rng.random(n, "f")])
    assert "parameter named rng" in repr(exercise.check(kernel("copy")))


def test_inputs_of_one_sign_show_an_extreme_that_starts_at_zero(backend):
    assert "all negative, all positive, repeated" in repr(by_one_thread(np.max).check(kernel("largest")))
    found = failure(by_one_thread(np.max), kernel("largest_from_0"), seed=2)
    assert (found.cause, found.inputs, found.seed, found.found) == ("wrong", "all negative", 2, 0)
    assert "on inputs that are all negative" in str(found) and found.expected < 0
    assert failure(by_one_thread(np.min), kernel("least_from_0")).inputs == "all positive"


def test_inputs_for_which_there_is_no_answer_are_left_out(sim):
    passed = by_one_thread(lambda a: a.max() if len(a) < 9 else a[a > 0].max()).check(kernel("largest"), seed=1)
    assert "mixed, all positive" in repr(passed)


def test_sizes_lie_at_and_beside_whole_blocks(backend):
    assert "128, 127, 129, 64, 63, 65" in repr(COPY.check(kernel("copy")))
    dropped = failure(COPY, kernel("drops_full"))
    assert (dropped.size, dropped.index) == ((128,), (64,)) and "dropped when it is full" in str(dropped)
    assert failure(COPY, kernel("drops_lone")).size == (129,)


def test_a_kernel_that_spoils_its_input_fails_with_the_cause_as_data(backend):
    found = failure(COPY, kernel("spoils"))
    assert (found.cause, found.name, found.index, found.found, found.size) == ("spoiled", "a", (70,), 0, (200,))
    copy = pickle.loads(pickle.dumps(found))
    assert (str(copy), copy.cause, copy.index) == (str(found), "spoiled", (70,)) and "a[70] was" in str(copy)


def test_neither_a_structs_padding_nor_a_nan_counts_as_a_change(sim):
    def inputs(n):
        return [np.full(8 * n, 0xFF, "u1").view(np.dtype([("tag", "i1"), ("value", "f4")], align=True))]

    assert "Passed" in repr(
        gpulab.Exercise(lambda a: a["value"], [9], blocks_of(64), inputs=inputs).check(kernel("values"))
    )


def test_blocks_that_all_do_the_whole_work_fail(backend):
    assert failure(COPY, kernel("all_blocks")).cause == "duplicated"


def test_several_outputs_each_have_their_own_shape_type_and_start(backend):
    def exercise(threshold):
        def reference(a):
            return 2 * a, (a > threshold).sum(dtype="int32")

        return gpulab.Exercise(reference, [70], blocks_of(64), outputs=["twice", "count"], initial=[None, 0])

    assert "twice: float32 array, count: int32 array, n: int" in repr(exercise(0))
    exercise(0).check(kernel("two"))
    assert failure(exercise(1), kernel("two")).name == "count"


def test_an_input_can_be_updated_in_place(backend):
    def exercise(reference):
        return gpulab.Exercise(
            reference, [70], blocks_of(64), inputs=lambda n: [0.5, (n,), (n,)], outputs=0, in_place="y"
        )

    exercise(lambda a, x, y: a * x + y).check(kernel("saxpy"))
    assert "y[0] is" in str(failure(exercise(lambda a, x, y: a * x), kernel("saxpy")))


def weighing(reference=lambda a, taps: a * np.resize(taps, len(a)), constants="taps", count=3):
    return gpulab.Exercise(reference, [70], blocks_of(64), inputs=lambda n: [(n,), (count,)], constants=constants)


def test_constant_memory_is_filled_for_each_trial_and_then_put_back(backend):
    weighing().check(kernel("weigh"))
    assert module_of(SOURCE).globals["taps"].tolist() == [9] * 4
    assert "room for 4 elements" in str(failure(weighing(count=5), kernel("weigh")))
    assert "__constant__ float mask[3];" in str(failure(weighing(lambda a, mask: a, "mask"), kernel("weigh")))


def keeping(compare, threshold=0):
    def reference(a):
        return np.sort(a)[::-1], (a > threshold).sum(dtype="int32")

    return gpulab.Exercise(reference, [70], blocks_of(64), outputs=2, initial=0, compare=compare)


def in_any_order(result, answer):
    (kept, [count]), (wanted, [total]) = result, answer
    return np.array_equal(np.sort(kept[:count]), np.sort(wanted[:total])) or f"{count} are kept, and {total} should be."


def test_a_comparison_of_the_instructors_decides_and_gives_the_reason(backend):
    keeping(in_any_order).check(kernel("keep"))
    assert "are kept, and" in str(failure(keeping(in_any_order, threshold=1), kernel("keep")))
    assert "One right answer is" in str(failure(keeping(lambda result, _, a: result[0][0] == a.max()), kernel("two")))


def test_a_budget_can_rule_out_a_method(backend):
    exercise = gpulab.Exercise(np.sum, [70], blocks_of(64), initial=0, budgets={"global_atomics": 2})
    found = failure(exercise, kernel("atomic_sum"))
    assert (found.cause, found.name, found.found, found.expected, found.line) == ("budget", "global_atomics", 70, 2, 10)


def test_a_tuple_for_one_output_is_still_stacked():
    assert "out: float32 array" in repr(by_one_thread(lambda a: (a.min(), a.max())))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: by_one_thread(lambda a: (a, a > 0)), "Give outputs=2"),
        (lambda: by_one_thread(lambda a: (a, a.argmax())), "Give outputs=2"),
        (lambda: gpulab.Exercise(lambda a: a, [2], outputs=2), "tuple of 2 arrays.*outputs=1"),
        (lambda: gpulab.Exercise(lambda a: a, [4], in_place="a"), "outputs=0"),
        (lambda: gpulab.Exercise(lambda a: a, [4], outputs=0), "in_place"),
        (lambda: gpulab.Exercise(lambda a: a[1:], [4], outputs=0, in_place="a"), r"shape.*\(3,\)"),
        (lambda: gpulab.Exercise(lambda a: a, [4], outputs=0, in_place=[0]), "Give a name"),
        (lambda: gpulab.Exercise(lambda a: (a, a), [4], outputs=2, initial=[0, 0, 0]), "one for each output"),
        (lambda: weighing(constants="tap"), "Did you mean taps"),
        (lambda: keeping(lambda *_: None).check(kernel("keep")), "must return True, False"),
        (lambda: keeping(lambda *_: False).check(kernel("keep")), "rejects the reference's own answer"),
        (lambda: COPY.check(kernel("copy"), seed=-1), "whole number"),
    ],
)
def test_an_instructors_slip_is_named(sim, make, words):
    with pytest.raises((ValueError, TypeError), match=words):
        make()


@pytest.mark.sweep
def test_no_seed_passes_a_wrong_kernel_or_fails_a_right_one(sim):
    for seed in range(40):
        by_one_thread(np.max).check(kernel("largest"), seed)
        COPY.check(kernel("copy"), seed)
        failure(by_one_thread(np.max), kernel("largest_from_0"), seed=seed)
        failure(COPY, kernel("drops_full"), seed=seed)


def one_kernel(parameters, body):
    return module_of(f"__global__ void k({parameters}, int n) {{ INDEX if (i < n) {{ {body} }} }}")["k"]


@pytest.mark.parametrize("mode", ["same", "valid"])
def test_a_size_at_which_numpy_swaps_the_signal_and_the_mask_is_left_out(sim, mode):
    exercise = gpulab.Exercise(lambda a: np.convolve(a, np.ones(3, "f"), mode), [200], blocks_of(64))
    body = {
        "same": "out[i] = a[i] + (i ? a[i - 1] : 0) + (i + 1 < n ? a[i + 1] : 0);",
        "valid": "if (i + 2 < n) out[i] = a[i] + a[i + 1] + a[i + 2];",
    }[mode]
    assert "Passed" in repr(exercise.check(one_kernel("float* a, float* out", body)))


def test_zeros_tell_a_positive_number_from_one_that_is_not_negative(sim):
    exercise = gpulab.Exercise(lambda a: (a > 0).astype("i"), [200], blocks_of(64))
    failed = failure(exercise, one_kernel("float* a, int* out", "out[i] = a[i] >= 0;"))
    assert failed.inputs == "with zeros" and "with zeros among them" in str(failed)


def test_bytes_take_their_whole_range_unless_that_lengthens_the_answer(sim):
    brighten = gpulab.Exercise(lambda a: a.clip(0, 155) + np.uint8(100), [200], blocks_of(64), dtype="uint8")
    assert failure(brighten, one_kernel("unsigned char* a, unsigned char* out", "out[i] = a[i] + 100;")).expected == 255
    bins = gpulab.Exercise(
        lambda a: np.bincount(a, minlength=64).astype("i"), [200], blocks_of(64), dtype="u1", initial=0
    )
    assert bins.check(one_kernel("unsigned char* a, int* out", "atomicAdd(out + a[i] % 64, 1);"))


def test_an_integer_is_not_divided_by_zero(sim):
    exercise = gpulab.Exercise(lambda a: 1000 // abs(a), [200], blocks_of(64), dtype="int32")
    assert "zeros" not in repr(exercise.check(one_kernel("int* a, int* out", "out[i] = 1000 / abs(a[i]);")))


def test_a_comparison_may_only_assert_but_must_be_able_to_fail(sim):
    def close(result, answer):
        assert np.allclose(result, answer), "Not close."

    exercise = gpulab.Exercise(lambda a: a, [200], blocks_of(64), compare=close)
    assert exercise.check(kernel("copy")) and "Not close." in str(failure(exercise, kernel("drops_full")))
    with pytest.raises(TypeError, match="not None"):
        gpulab.Exercise(lambda a: a, [200], blocks_of(64), compare=lambda result, answer: None).check(kernel("copy"))


def test_a_failure_names_its_seed_and_asks_nothing_of_the_exercises_arrays(sim):
    with pytest.raises(gpulab.CheckFailed, match="with seed=9"):
        COPY.check(kernel("drops_full"), seed=9)
    counting = gpulab.Exercise(lambda a: (a > 0).sum(), [200], blocks_of(64), initial=0)
    said = str(failure(counting, one_kernel("float* a, int* out", "atomicAdd(out, a[i] > 0);")))
    assert "Declare the parameter" in said and "astype" not in said
    assert counting.check(one_kernel("float* a, long long* out", "atomicAdd((unsigned long long*)out, a[i] > 0);"))


def test_a_maximum_that_python_takes_of_a_kernels_copy_fails(sim):
    def lazy(a, out, n):
        kernel("copy").forall(n, 64)(a, copied := np.zeros_like(a), n)
        out[0] = copied.max()

    assert failure(gpulab.Exercise(lambda a: a.max(), [200]), lazy).cause == "no_kernel"


def extreme(which, condition="true", into="out"):
    return one_kernel("const int* a, int* out", f"if ({condition}) atomic{which}({into}, a[i]);")


EXTREMES = [("Max", np.max, -1000), ("Min", np.min, 1000)]


@pytest.mark.parametrize(("which", "reference", "start"), EXTREMES)
@pytest.mark.parametrize(
    "kept", ["i % 32 != 31", "threadIdx.x < 224", "i % 2 == 0", "i % 32 != 9", "i % 256 / 32 != 1"]
)
def test_an_extreme_that_leaves_out_some_lanes_or_a_warp_fails_whatever_the_seed(sim, which, reference, start, kept):
    exercise = gpulab.Exercise(lambda a: reference(a), [1000], blocks_of(256), dtype="int32", initial=start)
    wrong = extreme(which, kept)
    assert {failure(exercise, wrong, seed=seed).cause for seed in range(3)} == {"wrong"}


@pytest.mark.parametrize(("which", "reference", "start"), EXTREMES)
def test_the_element_that_an_extreme_missed_is_named(backend, which, reference, start):
    exercise = gpulab.Exercise(lambda a: reference(a), [1000], blocks_of(256), dtype="int32", initial=start)
    assert exercise.check(extreme(which))
    last_line = str(failure(exercise, extreme(which, "i % 32 != 9"))).splitlines()[-1]
    largest, smallest = map(int, re.findall(r"only (?:input element )?(\d+) ", last_line))
    assert (largest if which == "Max" else smallest) % 32 == 9


SELECTIONS = {
    "its index": (lambda a: np.int32(a.argmax()), "if (a[j] > a[best]) best = j;", "*out = best;"),
    "a function of it": (
        lambda a: 2 * abs(a).max(),
        "if (abs(a[j]) > abs(a[best])) best = j;",
        "*out = 2 * abs(a[best]);",
    ),
    "it and a sum": (
        lambda a: np.int32([a.max(), a.sum()]),
        "if (a[j] > a[best]) best = j;",
        "out[0] = a[best], out[1] = 0; while (n--) out[1] += a[n];",
    ),
}


@pytest.mark.parametrize("asked", SELECTIONS)
def test_an_answer_that_follows_from_an_extreme_needs_every_element_too(sim, asked):
    reference, step, end = SELECTIONS[asked]
    exercise = gpulab.Exercise(reference, [130], lambda n: (1, 1), dtype="int32")

    def without(lost):
        body = f"int best = 0; for (int j = 1; j < n; j++) if (j != {lost}) {step} {end}"
        return one_kernel("const int* a, int* out", body)

    assert exercise.check(without(-1))
    assert {failure(exercise, without(65), seed=seed).cause for seed in range(3)} == {"wrong"}


def test_a_maximum_must_reach_the_end_of_the_largest_size(backend):
    exercise = gpulab.Exercise(np.max, [1030], blocks_of(256), dtype="int32", initial=-1000)
    assert failure(exercise, extreme("Max", "i < 1024")).size == (1030,)


def test_a_maximum_over_a_square_block_needs_each_of_its_warps(sim):
    exercise = gpulab.Exercise(np.max, [(40, 200)], lambda *_: (1, (16, 16)), dtype="int32", initial=-1000)
    source = """__global__ void k(const int* a, int* out, int rows, int columns) {{
        int most = -1000;
        for (int y = threadIdx.y; y < rows; y += 16)
            for (int x = threadIdx.x; x < columns; x += 16) most = max(most, a[y * columns + x]);
        if (threadIdx.y / 2 != {}) atomicMax(out, most);
    }}"""
    assert exercise.check(gpulab.compile_cuda(source.format(8))["k"])
    assert failure(exercise, gpulab.compile_cuda(source.format(6))["k"]).cause == "wrong"


@pytest.mark.parametrize(("test", "reference"), [("<", lambda a: (a < 0).any()), (">", lambda a: (a > 0).any())])
def test_whether_any_has_a_sign_needs_every_lane(backend, test, reference):
    exercise = gpulab.Exercise(lambda a: np.int32(reference(a)), [600], blocks_of(256), initial=0)

    def among(lanes):
        return one_kernel("const float* a, int* out", f"if ({lanes} && a[i] {test} 0) atomicOr(out, 1);")

    assert exercise.check(among("true"))
    assert "other sign" in str(failure(exercise, among("i % 256 / 32 != 3")))


def test_values_that_are_scaled_by_their_maximum_need_all_of_it(sim):
    exercise = gpulab.Exercise(lambda a: a / abs(a).max(), [130], blocks_of(64))
    body = "float m = 0; for (int j = 0; j < n; j++) if (j != 65) m = fmaxf(m, fabsf(a[j])); out[i] = a[i] / m;"
    assert failure(exercise, one_kernel("const float* a, float* out", body)).cause == "wrong"


def test_an_index_must_settle_ties_as_the_reference_does(sim):
    exercise = gpulab.Exercise(lambda a: np.int32(a.argmin()), [130], lambda n: (1, 1))
    body = "int best = 0; for (int j = 1; j < n; j++) if (a[j] < a[best]) best = j; *out = best;"
    last_wins_a_tie_with_the_first = f"{body} if (n == 130 && a[0] == a[129] && !best) *out = 129;"
    assert (
        failure(exercise, one_kernel("const float* a, int* out", last_wins_a_tie_with_the_first)).inputs == "all equal"
    )


def test_equal_inputs_are_left_out_where_the_reference_divides_by_their_range(sim):
    exercise = gpulab.Exercise(
        lambda a: 1000 // (a.max() - a.min() + (a.size == 1)), [130], lambda n: (1, 1), dtype="int32"
    )
    body = """int low = a[0], high = a[0];
    for (int j = 1; j < n; j++) low = min(low, a[j]), high = max(high, a[j]);
    *out = 1000 / (high - low + (n == 1));"""
    assert "all equal" not in repr(exercise.check(one_kernel("const int* a, int* out", body)))


def test_rounding_is_allowed_where_the_answer_at_one_size_is_all_zeros(backend):
    exercise = gpulab.Exercise(lambda a: a - np.roll(a, 1), [200], blocks_of(64))
    body = "out[i] = fmaf(0.3f, a[i], 0.7f * a[i]) - a[(i + n - 1) % n] + 1e-7f;"
    assert exercise.check(one_kernel("const float* a, float* out", body))


@pytest.mark.parametrize(("which", "reference", "start"), EXTREMES)
def test_the_extreme_of_the_blocks_results_must_be_found_by_a_kernel_too(backend, which, reference, start):
    def of_blocks(a, n):
        found = gpulab.to_device(np.full(-(-n // 64), start, np.int32))
        extreme(which, into="out + blockIdx.x").forall(n, 64)(a, found, n)
        return found

    def in_rounds(a, out, n):
        while (a := of_blocks(a, len(a))).size > 1:
            pass
        out[:] = a

    def finished_in_python(a, out, n):
        out[0] = reference(gpulab.to_host(of_blocks(a, n)))

    exercise = gpulab.Exercise(lambda a: reference(a), [200], dtype="int32")
    assert exercise.check(in_rounds)
    found = failure(exercise, finished_in_python)
    assert found.cause == "no_kernel" and "Python picked it" in str(found)


def test_an_extreme_may_be_cut_from_the_end_of_what_a_kernel_sorted(sim):
    rank = "int r = 0; for (int j = 0; j < n; j++) r += a[j] < a[i] || (a[j] == a[i] && j < i); out[r] = a[i];"
    sort = one_kernel("const int* a, int* out", rank)

    def by_sorting(a, out, n):
        sort.forall(n, 8)(a, ordered := np.zeros_like(a), n)
        out[:] = ordered[-1:]

    assert gpulab.Exercise(lambda a: a.max(), [20], dtype="int32").check(by_sorting)
