"""Element-wise functions, under the names of their ONNX operators. A parameter with a default is
the attribute of that name. Whole numbers and truths are held as floats."""

from collections.abc import Callable, Sequence
from math import e, factorial, inf, log, log2, nan, pi, sqrt

from tierwise.compiler.emitter import Vector

# Added to a float, it leaves the nearest whole number, plus the exponent's bias, in the low bits.
ROUNDER = 1.5 * 2**23 + 127
# Beyond these, a power of e is no normal float.
LEAST_EXPONENT, MOST_EXPONENT = -87, 89
# Two to the power of x, from -0.5 to 0.5: its Taylor series, and a fit that is within 3e-6. Some
# models take a sigmoid after every layer, so there each term counts.
EXACT_POWER = [log(2) ** n / factorial(n) for n in range(7)]
QUICK_POWER = (1, 0.69312419, 0.24024099, 0.055906427, 0.0095828531)
# Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7 of the error function.
ERF_SCALE = 0.3275911
ERF_TERMS = (0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
SIGN_BIT, DIGIT_BITS = 0x80000000, 0x007FFFFF


def polynomial(x: Vector, terms: Sequence[float]) -> Vector:
    x, total = x.kept(), x.code.vector(terms[-1])
    for term in reversed(terms[:-1]):
        total = total * x + term
    return total


def _exponential(x: Vector, rate: float, terms: Sequence[float]) -> Vector:
    """2 to the power of `rate` times x, as a whole power and a polynomial of the rest."""
    x = x.kept()
    rounded = (x * rate + ROUNDER).kept()
    return polynomial(x * rate + (ROUNDER - rounded), terms) * (rounded << 23)


def exp(x: Vector) -> Vector:
    return _exponential(x.max(LEAST_EXPONENT).min(MOST_EXPONENT), log2(e), EXACT_POWER)


def sigmoid(x: Vector) -> Vector:
    # The limit keeps the result, and products with it, clear of slow subnormal numbers.
    return 1 / (_exponential(x.max(-70).min(70), -log2(e), QUICK_POWER) + 1)


def tanh(x: Vector) -> Vector:
    x = x.kept()
    near_zero = x * polynomial(x * x, [1, -1 / 3, 2 / 15])
    return (abs(x) < 0.1).choose(near_zero, sigmoid(x * 2) * 2 + -1)


def logarithm(x: Vector) -> Vector:
    """With x as a power of two times a mantissa near 1, the series of atanh converges quickly."""
    x = x.kept()
    mantissa = ((x & x.code.bits(DIGIT_BITS)) ^ x.code.vector(1)).kept()
    is_halved = ((x.code.vector(sqrt(2)) < mantissa) & 1).kept()
    mantissa = (mantissa * (1 - is_halved * 0.5)).kept()
    ratio = ((mantissa - 1) / (mantissa + 1)).kept()
    series = ratio * polynomial(ratio * ratio, [2 / n for n in (1, 3, 5, 7, 9)])
    usual = ((x >> 23).from_ints() - 127 + is_halved) * log(2) + series
    return (x <= 0).choose(x.equals(0).choose(-inf, nan), (x < inf).choose(usual, x))


def erf(x: Vector) -> Vector:
    x = x.kept()
    magnitude = 1 - polynomial(1 / (abs(x) * ERF_SCALE + 1), ERF_TERMS) * exp(-(x * x))
    return magnitude ^ (x & x.code.bits(SIGN_BIT))


def sine(x: Vector) -> Vector:
    x = x.kept()
    half_turns = (x * (1 / pi)).apply("nearest").kept()
    rest = (half_turns * -pi + x).kept()
    terms = [(-1) ** n / factorial(2 * n + 1) for n in range(7)]
    return rest * polynomial(rest * rest, terms) ^ (half_turns + 1.5 * 2**23) << 31


def softplus(x: Vector) -> Vector:
    return x.max(0) + logarithm(exp(-abs(x)) + 1)


def hard_sigmoid(x: Vector, alpha: Vector | float = 0.2, beta: Vector | float = 0.5) -> Vector:
    return (x * alpha + beta).max(0).min(1)


def leaky_relu(x: Vector, alpha: Vector | float = 0.01) -> Vector:
    return x.min(0) * alpha + x.max(0)


# These are steps of other operators, and no operators themselves.
INTERNAL = {"Trunc", "Int32", "SignOfInt32"}
FUNCTIONS: dict[str, Callable[..., Vector]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a / b,
    "Max": lambda a, b: a.max(b),
    "Min": lambda a, b: a.min(b),
    "Neg": lambda x: -x,
    "Abs": abs,
    "Reciprocal": lambda x: 1 / x,
    "Sqrt": lambda x: x.apply("sqrt"),
    "Floor": lambda x: x.apply("floor"),
    "Ceil": lambda x: x.apply("ceil"),
    "Round": lambda x: x.apply("nearest"),
    "Trunc": lambda x: x.apply("trunc"),
    "Int32": lambda x: x.to_ints(),
    "SignOfInt32": lambda x: x >> 31,
    "Exp": exp,
    "Log": logarithm,
    "Erf": erf,
    "Sin": sine,
    "Cos": lambda x: sine(x + pi / 2),
    "Relu": lambda x: x.max(0),
    "PRelu": lambda x, slope: leaky_relu(x, slope),
    "LeakyRelu": leaky_relu,
    "Elu": lambda x, alpha=1.0: (exp(x.min(0)) - 1) * alpha + x.max(0),
    "Sigmoid": sigmoid,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda x: x * hard_sigmoid(x, 1 / 6),
    "Tanh": tanh,
    "Softplus": softplus,
    "Mish": lambda x: x * tanh(softplus(x)),
    "Less": lambda a, b: (a < b) & 1,
    "LessOrEqual": lambda a, b: (a <= b) & 1,
    "Greater": lambda a, b: (b < a) & 1,
    "GreaterOrEqual": lambda a, b: (b <= a) & 1,
    "Equal": lambda a, b: a.equals(b) & 1,
    "Not": lambda x: x.equals(0) & 1,
    "And": lambda a, b: a * b,
    "Or": lambda a, b: a.max(b),
    "Where": lambda condition, a, b: condition.equals(0).choose(b, a),
}
