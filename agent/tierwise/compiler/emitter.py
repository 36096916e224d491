"""Writes a WebAssembly function from Python expressions. Only this file and `module.py` know the
text of an instruction."""

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Literal, Self, TypeVar

T = TypeVar("T")
V = TypeVar("V", bound="Value")

# A multiply-add is written with these two marks, which `finished` fills in.
_MULTIPLY, _ADD = "<multiply>", "<add>"
# With its bits moved to fp32's places, an fp16 number is too small by this factor.
_HALF_SIGN_AND_DIGITS, _HALF_TO_SINGLE = 0x8FFFE000, 2.0**112


def finished(text: str, has_relaxed_simd: bool) -> str:
    multiply, add = ("", "f32x4.relaxed_madd") if has_relaxed_simd else ("f32x4.mul", "f32x4.add")
    return text.replace(_MULTIPLY, multiply).replace(_ADD, add)


class Value:
    """An expression. It is computed wherever it is used, unless it is `kept`."""

    type: ClassVar[str]

    def __init__(self, code: "Code", text: str, local: str = "") -> None:
        self.code, self.text, self._local = code, text, local

    def kept(self) -> Self:
        return self if self._local else self.code.variable(self)

    def set(self, value: Self) -> None:
        assert self._local, "only a variable can be set"
        self.code.lines.append(f"{value.text} local.set {self._local}")


class Int(Value):
    """A counter, an address in bytes, or a truth."""

    type = "i32"

    def _with(self, instruction: str, other: "Int | int") -> "Int":
        text = other.text if isinstance(other, Int) else f"i32.const {other}"
        return Int(self.code, f"{self.text} {text} i32.{instruction}")

    def __add__(self, other: "Int | int") -> "Int":
        return self._with("add", other) if other != 0 else self

    def __mul__(self, other: "Int | int") -> "Int":
        return self._with("mul", other) if other != 1 else self

    def __sub__(self, other: "Int") -> "Int":
        return self._with("sub", other)

    def __rshift__(self, other: "Int | int") -> "Int":
        return self._with("shr_s", other) if other != 0 else self

    def __lt__(self, other: "Int | int") -> "Int":
        return self._with("lt_s", other)

    def __gt__(self, other: "Int | int") -> "Int":
        return self._with("gt_s", other)

    def as_vector(self) -> "Vector":
        return Vector(self.code, f"{self.text} f32.convert_i32_s f32x4.splat")

    def access(self, instruction: str, offset: int, value: str = "", lane: object = "") -> str:
        """A load or a store at this address. An instruction's own offset cannot be negative."""
        address = self + min(offset, 0)
        return f"{address.text} {value} {instruction} offset={max(offset, 0)} align=1 {lane}"

    def load_int(self, offset: int = 0) -> "Int":
        return Int(self.code, self.access("i32.load", offset))

    def store_int(self, offset: int, value: "Int", size: int = 4) -> None:
        """The value's lowest `size` bytes."""
        instruction = "i32.store" if size == 4 else f"i32.store{8 * size}"
        self.code.lines.append(self.access(instruction, offset, value.text))

    def load(self, offset: int, dtype: str = "float32") -> "Vector":
        """Four neighbours, as floats."""
        if dtype == "float32":
            return Vector(self.code, self.access("v128.load", offset))
        if dtype == "float16":
            halves = Vector(self.code, self.access("v128.load16x4_u", offset))
            return (halves << 16 >> 3 & self.code.bits(_HALF_SIGN_AND_DIGITS)) * _HALF_TO_SINGLE
        sign = {"int8": "s", "uint8": "u"}[dtype]
        widen = f"i16x8.extend_low_i8x16_{sign} i32x4.extend_low_i16x8_{sign}"
        return Vector(self.code, f"{self.access('v128.load32_zero', offset)} {widen}").from_ints()

    def splat(self, offset: int) -> "Vector":
        """One float, in every lane."""
        return Vector(self.code, self.access("v128.load32_splat", offset))

    def load_lane(self, offset: int, vector: "Vector", lane: int) -> "Vector":
        return Vector(self.code, self.access("v128.load32_lane", offset, vector.text, lane))

    def store(self, offset: int, vector: "Vector") -> None:
        self.code.lines.append(self.access("v128.store", offset, vector.text))

    def store_lane(self, offset: int, vector: "Vector", lane: int, size: int = 4) -> None:
        """The lane's lowest `size` bytes."""
        instruction = f"v128.store{8 * size}_lane"
        self.code.lines.append(self.access(instruction, offset, vector.text, lane * 4 // size))


class Vector(Value):
    """Four floats. A comparison gives a mask, whose lanes have all of their bits set or none."""

    type = "v128"

    def _with(self, instruction: str, *others: "Vector | float") -> "Vector":
        texts = (self.code.vector(other).text for other in others)
        return Vector(self.code, " ".join((self.text, *texts, instruction)))

    def __add__(self, other: "Vector | float") -> "Vector":
        return other + self if isinstance(other, _Product) else self._with("f32x4.add", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._with("f32x4.sub", other)

    def __rsub__(self, other: float) -> "Vector":
        return self.code.vector(other) - self

    def __mul__(self, other: "Vector | float") -> "Vector":
        return _Product(self.code, f"{self.text} {self.code.vector(other).text}")

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._with("f32x4.div", other)

    def __rtruediv__(self, other: float) -> "Vector":
        return self.code.vector(other) / self

    def __neg__(self) -> "Vector":
        return self._with("f32x4.neg")

    def __abs__(self) -> "Vector":
        return self._with("f32x4.abs")

    def __lt__(self, other: "Vector | float") -> "Vector":
        return self._with("f32x4.lt", other)

    def __le__(self, other: "Vector | float") -> "Vector":
        return self._with("f32x4.le", other)

    def __and__(self, other: "Vector | float") -> "Vector":
        return self._with("v128.and", other)

    def __xor__(self, other: "Vector") -> "Vector":
        return self._with("v128.xor", other)

    def __lshift__(self, bits: int) -> "Vector":
        return self._with(f"i32.const {bits} i32x4.shl")

    def __rshift__(self, bits: Int | int) -> "Vector":
        return self._with(f"{self.code.integer(bits).text} i32x4.shr_s")

    def plus_ints(self, other: "Vector | Int") -> "Vector":
        """Like the next two, it is for lanes that hold integers."""
        spread = "i32x4.splat" if isinstance(other, Int) else ""
        return self._with(f"{other.text} {spread} i32x4.add")

    def times_ints(self, other: Int) -> "Vector":
        return self._with(f"{other.text} i32x4.splat i32x4.mul")

    def int_in_lane(self, lane: int) -> Int:
        return Int(self.code, f"{self.text} i32x4.extract_lane {lane}")

    def shuffled(self, other: "Vector", lanes: Iterable[int], size: int) -> "Vector":
        """Picks from this vector's lanes of `size` bytes, which the other's follow."""
        places = " ".join(str(size * lane + byte) for lane in lanes for byte in range(size))
        return self._with(f"i8x16.shuffle {places}", other)

    def widened(self, half: Literal["low", "high"]) -> "Vector":
        """Eight of its bytes, as 16-bit integers."""
        return self._with(f"i16x8.extend_{half}_i8x16_u")

    def narrowed(self, other: "Vector", to: Literal["int16", "uint8"]) -> "Vector":
        """The integers of both, clamped to half as many bits."""
        return self._with(
            "i8x16.narrow_i16x8_u" if to == "uint8" else "i16x8.narrow_i32x4_s", other
        )

    def dot_pairs(self, other: "Vector") -> "Vector":
        """Multiplies 16-bit integers, and adds each two neighbours."""
        return self._with("i32x4.dot_i16x8_s", other)

    def equals(self, other: "Vector | float") -> "Vector":
        return self._with("f32x4.eq", other)

    def max(self, other: "Vector | float") -> "Vector":
        """Like `min`, it keeps a NaN of `self`."""
        return self._with("f32x4.pmax", other)

    def min(self, other: "Vector | float") -> "Vector":
        return self._with("f32x4.pmin", other)

    def apply(self, function: str) -> "Vector":
        """One of sqrt, floor, ceil, trunc and nearest."""
        return self._with(f"f32x4.{function}")

    def choose(self, if_set: "Vector | float", otherwise: "Vector | float") -> "Vector":
        return self.code.vector(if_set)._with("v128.bitselect", otherwise, self)

    def from_ints(self) -> "Vector":
        return self._with("f32x4.convert_i32x4_s")

    def to_ints(self) -> "Vector":
        return self._with("i32x4.trunc_sat_f32x4_s")

    def lane_as_int(self, lane: int) -> Int:
        return Int(self.code, f"{self.text} f32x4.extract_lane {lane} i32.trunc_sat_f32_s")

    def is_any_set(self) -> Int:
        return Int(self.code, f"{self.text} v128.any_true")


class _Product(Vector):
    """Fuses with an addition that follows."""

    def __init__(self, code: "Code", factors: str) -> None:
        super().__init__(code, f"{factors} f32x4.mul")
        self._factors = factors

    def __add__(self, other: Vector | float) -> Vector:
        addend = self.code.vector(other).text
        return Vector(self.code, f"{self._factors} {_MULTIPLY} {addend} {_ADD}")


@dataclass(frozen=True)
class Span:
    """The `index`th stretch of an axis. An Int is known only when the code runs."""

    index: Int | int
    start: Int | int
    length: int


class Code:
    """One function. Its parameter is the address of its arguments. `place` gives the address of a
    constant vector, since engines load one faster than they build it."""

    def __init__(self, place: Callable[[bytes], int]) -> None:
        self.lines: list[str] = []
        self._place = place
        self._declared: dict[str, str] = {}
        self._in_use = 0
        self._arguments = 0

    @property
    def text(self) -> str:
        declarations = "".join(f"(local {name} {kind})" for name, kind in self._declared.items())
        return "\n".join((declarations, *self.lines))

    def argument(self) -> Int:
        self._arguments += 1
        return Int(self, "local.get 0").load_int(4 * (self._arguments - 1)).kept()

    def integer(self, value: Int | int) -> Int:
        return value if isinstance(value, Int) else Int(self, f"i32.const {value}")

    def vector(self, value: Vector | float) -> Vector:
        if isinstance(value, Vector):
            return value
        return self.bits(*struct.unpack("<I", struct.pack("<f", value)))

    def floats(self, *lanes: float) -> Vector:
        return self.integer(0).load(self._place(struct.pack("<4f", *lanes)))

    def bits(self, pattern: int) -> Vector:
        if not pattern:
            return Vector(self, "v128.const i32x4 0 0 0 0")
        return self.integer(0).load(self._place(struct.pack("<I", pattern) * 4))

    def variable(self, value: V) -> V:
        """It lasts until the end of the loop or the `scope` that it is made in."""
        name = f"${value.type}_{self._in_use}"
        self._declared[name], self._in_use = value.type, self._in_use + 1
        kind: type = Int if isinstance(value, Int) else Vector
        variable: V = kind(self, f"local.get {name}", name)
        variable.set(value)
        return variable

    @contextmanager
    def scope(self) -> Iterator[None]:
        in_use = self._in_use
        yield
        self._in_use = in_use

    def unrolled(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            with self.scope():
                yield item

    def range(self, count: Int | int) -> Iterator[Int | int]:
        """The body of a Python loop over this becomes the body of a loop in the module."""
        if isinstance(count, int) and count < 2:
            yield from self.unrolled([0] * count)
            return
        with self.scope():
            index = self.integer(0).kept()
            self.lines.append(f"{self.integer(count).text} if loop")
            yield index
            index.set(index + 1)
            self.lines.append(f"{(index < count).text} br_if 0 end end")

    def spans(self, total: int, length: int) -> Iterator[Span]:
        """A loop over stretches of `length`, and then the shorter one that is left."""
        whole, rest = divmod(total, length)
        for index in self.range(whole):
            yield Span(index, index * length, length)
        yield from self.unrolled([Span(whole, whole * length, rest)] if rest else [])

    @contextmanager
    def loop(self) -> Iterator[Callable[[Int], None]]:
        """Gives a function that leaves the loop unless its condition holds."""
        self.lines.append("block loop")
        with self.scope():
            yield lambda condition: self.lines.append(f"{condition.text} i32.eqz br_if 1")
        self.lines.append("br 0 end end")
