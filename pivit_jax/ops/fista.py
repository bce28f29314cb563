"""A fixed number of FISTA iterations for the weighted group lasso, with their exact gradients.

The problem is ½‖mask · (D·codes − series)‖² + Σ penalties · ‖codes‖, where each norm is taken over a
group of columns that share their atoms. Groups of one give the plain lasso.
"""

import math
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# A GPU's default TF32 and a TPU's bfloat16 round enough to move codes across the gate's threshold.
PRECISION = jax.lax.Precision.HIGHEST


class _Problem(NamedTuple):
    dictionary: Array  # (frames, atoms)
    descent: Array  # (atoms, frames): the dictionary's transpose times the step
    series: Array  # (frames, group, columns)
    mask: Array  # (frames, 1, columns)
    thresholds: Array  # (atoms, 1, columns)


class _Iterate(NamedTuple):
    codes: Array  # (atoms, group, columns)
    previous: Array  # the codes before
    previous_fit: Array  # (frames, group, columns): the dictionary times those


class _Adjoint(NamedTuple):
    """The gradient of an `_Iterate`, left as terms so that one pass over memory can add and use them."""

    through_fit: Array  # these three are like the codes
    moved: Array  # of the next iteration, before its shrinkage
    later_moved: Array  # of the one after
    momenta: Array  # (2,) of those two iterations
    previous_fit: Array

    def of_iterate(self) -> _Iterate:
        momentum, later_momentum = self.momenta
        codes = self.through_fit + (1 + momentum) * self.moved - later_momentum * self.later_moved
        return _Iterate(codes, -momentum * self.moved, self.previous_fit)


def fista(
    dictionary: Array,
    series: Array,
    mask: Array,
    penalties: Array,
    start: Array,
    step: Array,
    iterations: int,
) -> Array:
    """The (atoms, group, columns) iterate after `iterations` steps from `start`.

    `dictionary` is (frames, atoms), `series` (frames, group, columns), `mask` (frames, 1, columns) and
    `penalties` (atoms, 1, columns). Gradients keep about 3·√iterations iterates: the backward pass
    recomputes one segment at a time from its first state.
    """
    frames, atoms = dictionary.shape
    _, group, columns = series.shape
    shapes = [(frames, 1, columns), (atoms, 1, columns), (atoms, group, columns)]
    chex.assert_shape([mask, penalties, start], shapes)
    problem = _Problem(dictionary, step * dictionary.T, series, mask.astype(series.dtype), step * penalties)
    momenta = jnp.asarray(_momenta(iterations), series.dtype)
    length = math.isqrt(iterations)
    whole = iterations - iterations % length
    state, _ = jax.lax.scan(
        lambda state, momenta: (_segment(problem, state, momenta), None),
        _Iterate(start, start, jnp.zeros_like(series)),
        momenta[:whole].reshape(-1, length),
    )
    return (_segment(problem, state, momenta[whole:]) if whole < iterations else state).codes


def safe_step(dictionary: Array, squarings: int) -> Array:
    """A step that cannot diverge: one over an upper bound on the largest eigenvalue of DᵀD.

    With no squarings the bound is the Frobenius norm, and each one brings it nearer to the eigenvalue.
    Unlike an eigensolver, this is smooth in the dictionary and needs nothing but matrix products.
    """
    # Raw atoms are large enough that the squares of their products overflow.
    scale = jax.lax.stop_gradient(jnp.max(jnp.abs(dictionary)))
    gram = jnp.matmul(dictionary / scale, dictionary.T / scale, precision=PRECISION)
    step = scale**-2
    for done in range(squarings + 1):
        norm = jnp.linalg.norm(gram)
        step = step * norm ** -(0.5**done)
        gram = jnp.matmul(gram / norm, gram / norm, precision=PRECISION)
    return step


def group_norms(values: Array, axis: int) -> Array:
    """Euclidean norms along `axis`, which is kept. Their gradient at zero is zero."""
    # Sums of slices fuse with their neighbours on CPUs, where a reduction over three values does not.
    squares = sum(part**2 for part in jnp.split(values, values.shape[axis], axis))
    return jnp.where(squares > 0, jnp.sqrt(jnp.where(squares > 0, squares, 1)), 0)


def _momenta(iterations: int) -> np.ndarray:
    """How far each iteration looks ahead of its starting codes: (t − 1) / t′, one iteration late."""
    t = [1.0, 1.0]
    for _ in range(iterations - 1):
        t.append((1 + math.sqrt(1 + 4 * t[-1] ** 2)) / 2)
    return (np.array(t[:-1]) - 1) / t[1:]


def _times(matrix: Array, values: Array) -> Array:
    return jnp.tensordot(matrix, values, 1, precision=PRECISION)


def _transposed(matrix: Array) -> Array:
    """A real copy. Folded into a product, a transpose takes XLA off its fast kernels on CPUs."""
    return jax.lax.optimization_barrier(matrix.T)


def _outer(like_codes: Array, like_series: Array) -> Array:
    """(atoms, frames), summed over the columns. Only the smaller operand is transposed."""
    return _times(
        like_codes.reshape(len(like_codes), -1), _transposed(like_series.reshape(len(like_series), -1))
    )


def _iterations(problem: _Problem, state: _Iterate, momenta: Array) -> tuple[_Iterate, tuple[Array, Array]]:
    """The last state, and each iteration's starting codes and residual, which XLA drops if unused."""

    def iterate(state: _Iterate, momentum: Array) -> tuple[_Iterate, tuple[Array, Array]]:
        # Through the residual, not the Gram matrix: fewer products, and no cancellation between large terms.
        # The fit is linear in the codes, so the point looked ahead to, which is large, is never stored.
        fit = _times(problem.dictionary, state.codes)
        residual = problem.mask * (fit + momentum * (fit - state.previous_fit) - problem.series)
        moved = state.codes + momentum * (state.codes - state.previous) - _times(problem.descent, residual)
        return _Iterate(_shrink(moved, problem.thresholds), state.codes, fit), (state.codes, residual)

    return jax.lax.scan(iterate, state, momenta, unroll=2)  # in pairs, iterates swap places without a copy


@jax.custom_vjp
def _segment(problem: _Problem, state: _Iterate, momenta: Array) -> _Iterate:
    return _iterations(problem, state, momenta)[0]


def _segment_backward(
    inputs: tuple[_Problem, _Iterate, Array], d_state: _Iterate
) -> tuple[_Problem, _Iterate, None]:
    problem, _, momenta = inputs
    last, (starts, residuals) = _iterations(*inputs)
    dictionary_t, descent_t = _transposed(problem.dictionary), _transposed(problem.descent)

    def undo(carry: tuple[_Problem, _Adjoint, Array], saved: tuple[Array, ...]) -> tuple[tuple, None]:
        (total, adjoint, result), (codes, residual, momentum) = carry, saved
        d_moved, d_thresholds = _unshrink(result, problem.thresholds, adjoint.of_iterate().codes)
        d_series = problem.mask * _times(descent_t, d_moved)
        d_fit = adjoint.previous_fit - (1 + momentum) * d_series
        total = total._replace(
            dictionary=total.dictionary + _outer(codes, d_fit),
            descent=total.descent - _outer(d_moved, residual),
            series=total.series + d_series,
            thresholds=total.thresholds + d_thresholds,
        )
        through_fit, both = _times(dictionary_t, d_fit), jnp.stack([momentum, adjoint.momenta[0]])
        return (total, _Adjoint(through_fit, d_moved, adjoint.moved, both, momentum * d_series), codes), None

    # With a momentum of -1, `moved` passes to the previous codes as it is, and to no others.
    as_given = jnp.array([-1, 0], momenta.dtype)
    adjoint = _Adjoint(d_state.codes, d_state.previous, d_state.previous, as_given, d_state.previous_fit)
    carry = jax.tree.map(jnp.zeros_like, problem._replace(dictionary=dictionary_t)), adjoint, last.codes
    (d_problem, adjoint, _), _ = jax.lax.scan(
        undo, carry, (starts, residuals, momenta), reverse=True, unroll=2
    )
    return d_problem._replace(dictionary=d_problem.dictionary.T), adjoint.of_iterate(), None


_segment.defvjp(lambda *inputs: (_segment(*inputs), inputs), _segment_backward)


def _shrink(values: Array, thresholds: Array) -> Array:
    """Shortens each group, along the second axis, by its threshold."""
    if values.shape[1] == 1:
        return values - jnp.clip(values, -thresholds, thresholds)
    norms = group_norms(values, 1)
    return values * jnp.where(norms > thresholds, 1 - thresholds / norms, 0)


def _unshrink(codes: Array, thresholds: Array, d_codes: Array) -> tuple[Array, Array]:
    """The gradients of `_shrink`'s arguments, read off its result."""
    if codes.shape[1] == 1:
        d_values = jnp.where(codes != 0, d_codes, 0)
        return d_values, -jnp.sign(codes) * d_values
    norms = group_norms(codes, 1)
    direction = jnp.where(norms > 0, codes / norms, 0)
    along = jnp.sum(direction * d_codes, axis=1, keepdims=True)
    shrinkage = jnp.where(norms > 0, norms / (norms + thresholds), 0)
    return shrinkage * d_codes + (1 - shrinkage) * along * direction, -along
