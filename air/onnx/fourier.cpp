// A fixed length is factored, and each factor is a stage of Cooley and Tukey's algorithm: a product with a small matrix
// of roots of unity, and then the twiddle factors. Any other length becomes a convolution by Bluestein's algorithm,
// whose own transforms have a power of two.
//
// Signals are [batch, position, part] here, where the parts are the real and perhaps the imaginary.
#include "air/onnx/fourier.h"

#include <numbers>

#include "air/onnx/idioms.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

struct COMPLEX {
  COMPLEX operator*(const COMPLEX& other) const {
    return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
  }
  COMPLEX Conjugate() const { return {real, -imaginary}; }
  SCALAR Part(EXPR which) const { return Select(Within_guard(real.Builder(), which < 1), real, imaginary); }

  SCALAR real, imaginary;
};

// `at` lacks the last axis, and the number is 0 where the guard fails.
COMPLEX Load_complex(BODY_BUILDER& body, NODE_PTR tensor, const EXPRS& at, const EXPRS& guard = {}) {
  const auto part = [&](int64_t which) { return body.Load(tensor, Chained({at, {body.Glob().Int(which)}}), guard); };
  const SCALAR real = part(0);
  return {real, tensor.Shape().back() == 1 ? real.Like(0) : part(1)};
}

// e^(-2 pi i steps / period)
COMPLEX Root(BODY_BUILDER& body, SCALAR steps, EXPR period, DTYPE dtype) {
  const SCALAR rest = Apply(OPCODE::REM, {steps, Value_of(body, period)});
  const SCALAR angle = -2 * std::numbers::pi * Cast(rest, DTYPE::F64) / Number(body, period, DTYPE::F64);
  // Quarter turns are exact, so that the first and the middle bin of a real signal are real, and have a definite phase.
  const auto part = [&](OPCODE function) {
    const SCALAR value = Apply(function, {angle});
    return Cast(Select(Abs(value) < 1e-13, value.Like(0), value), dtype);
  };
  return {part(OPCODE::COS), part(OPCODE::SIN)};
}

// Factors of about equal size, which are as few as they can be. Empty if a prime is too large for a matrix.
std::vector<int64_t> Radices(int64_t length) {
  constexpr int64_t MAX_PRIME = 127;
  constexpr int64_t MAX_RADIX = 32;
  std::vector<int64_t> primes;
  for (int64_t prime = MAX_PRIME; prime > 1; --prime) {
    const bool is_prime =
        std::ranges::none_of(std::array{2, 3, 5, 7, 11}, [&](int by) { return by < prime && prime % by == 0; });
    for (; is_prime && length % prime == 0; length /= prime) primes.push_back(prime);
  }
  for (size_t stages = 1; length == 1; ++stages) {
    std::vector<int64_t> radices(stages, 1);
    bool fits = true;
    for (const int64_t prime : primes) {
      int64_t& least = *std::ranges::min_element(radices);
      fits = fits && (least == 1 || least * prime <= MAX_RADIX);
      least *= prime;
    }
    if (fits) return radices;
  }
  return {};
}

// Between stages, the signal is [batch, what is left of the position, earlier digits of the frequency, part, its last
// digit], with the last two as one axis of the product.
NODE_PTR In_stages(TENSOR_BUILDER& build, NODE_PTR x, const std::vector<int64_t>& radices) {
  const EXPR batch = x.Shape()[0];
  const EXPR length = x.Shape()[1];
  const EXPR two = length.Lift(2);
  const DTYPE dtype = x.Dtype();
  NODE_PTR state = build.Reshape(x, {batch, length, two.Lift(1), x.Shape()[2], two.Lift(1)});
  for (const int64_t factor : radices) {
    const EXPR radix = two.Lift(factor);
    const EXPRS before = state.Shape();
    const EXPR left = before[1] / radix;
    const NODE_PTR matrix = build.Compute({radix, before[3], radix * 2}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const COMPLEX root = Root(body, Value_of(body, at[0] * (at[2] % radix)), radix, dtype);
      const EXPR part = at[2] / radix;
      return Select(Within_guard(body, at[1] < 1), root.Part(part), COMPLEX{-root.imaginary, root.real}.Part(part));
    });
    const NODE_PTR sums =
        build.Compute({batch, left, before[2], before[4], radix * 2}, [&](BODY_BUILDER& body, const EXPRS& at) {
          const AXES k = body.New_axes(EXPRS{radix, before[3]});
          const SCALAR element = body.Load(state, {at[0], k.index[0] * left + at[1], at[2], k.index[1], at[3]});
          return body.Fold(OPCODE::DOT, {element, body.Load(matrix, {k.index[0], k.index[1], at[4]})}, k.nodes);
        });
    state = build.Reshape(sums, {batch, left, before[2] * before[4], two, radix});
    if (left == 1) continue;
    const NODE_PTR twiddles = build.Compute({left, two, radix}, [&](BODY_BUILDER& body, const EXPRS& at) {
      return Root(body, Value_of(body, at[0] * at[2]), before[1], dtype).Part(at[1]);
    });
    state = build.Compute(state.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const auto twiddle = [&](int64_t part) { return body.Load(twiddles, {at[1], two.Lift(part), at[4]}); };
      const auto own = [&](int64_t part) { return body.Load(state, With(at, 3, two.Lift(part))); };
      return (COMPLEX{own(0), own(1)} * COMPLEX{twiddle(0), twiddle(1)}).Part(at[3]);
    });
  }
  // The first stage gave a frequency's lowest digit.
  return build.View(state, {batch, length, two}, [&](const EXPRS& at) {
    EXPR rest = at[1];
    EXPR earlier = two.Lift(0);
    for (size_t i = 0; i + 1 < radices.size(); rest = rest / radices[i++])
      earlier = earlier * radices[i] + rest % radices[i];
    return EXPRS{at[0], two.Lift(0), earlier, at[2], rest};
  });
}

// Stockham's algorithm, for a length of 2^rounds that only the run knows.
NODE_PTR In_rounds(TENSOR_BUILDER& build, NODE_PTR x, EXPR rounds, const std::string& name) {
  const EXPR length = x.Shape()[1];
  const NODE_PTR roots = build.Compute({length, length.Lift(2)}, [&](BODY_BUILDER& body, const EXPRS& at) {
    return Root(body, Value_of(body, at[0]), length, x.Dtype()).Part(at[1]);
  });
  REPEAT_BUILDER repeat(build, name, {rounds}, {x});
  const NODE_PTR next = build.Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR round = Value_of(body, repeat.Counter());
    const SCALAR position = Value_of(body, at[1]);
    const SCALAR is_odd = Equal(And(position >> round, position.Like(1)), 1);
    const SCALAR turn = position >> (round + 1) << round;
    const SCALAR first = turn + position - (position >> round << round);
    const auto load = [&](SCALAR index) {
      return Load_complex(body, repeat.Carried(0), {at[0], Clamped_index(body, index, length)});
    };
    const COMPLEX a = load(first);
    const COMPLEX b = load(first + Value_of(body, length / 2));
    const COMPLEX root = Load_complex(body, roots, {Clamped_index(body, turn, length)});
    return Select(is_odd, (COMPLEX{a.real - b.real, a.imaginary - b.imaginary} * root).Part(at[2]),
                  a.Part(at[2]) + b.Part(at[2]));
  });
  return repeat.Finish({next}).carried[0];
}

// jk = (j^2 + k^2 - (k - j)^2) / 2, so the transform is a chirp times the convolution of the chirped signal with the
// chirp's conjugate.
NODE_PTR By_convolution(TENSOR_BUILDER& build, NODE_PTR x, const std::string& name) {
  constexpr int64_t MAX_ROUNDS = 32;
  const EXPR batch = x.Shape()[0];
  const EXPR length = x.Shape()[1];
  const EXPR two = length.Lift(2);
  const NODE_PTR exponent = build.Compute({}, [&](BODY_BUILDER& body, const EXPRS&) {
    return body.Fold(OPCODE::SUM, EXPRS{two.Lift(MAX_ROUNDS)}, [&](const EXPRS& bit) {
      return Cast((Literal(body, DTYPE::I64, 1) << Value_of(body, bit[0])) < Value_of(body, length * 2 - 1),
                  DTYPE::I64);
    });
  });
  const NODE_PTR power = build.Map({exponent}, [](SCALAR bits) { return bits.Like(1) << bits; });
  const EXPR size = Measure(build, power, length * 4, name + ".padded");
  const EXPR rounds = size.Constant() ? EXPR() : Measure(build, exponent, two.Lift(MAX_ROUNDS), name + ".rounds");
  const auto transformed = [&](NODE_PTR signal) {
    return rounds ? In_rounds(build, signal, rounds, name + ".stages")
                  : In_stages(build, signal, Radices(size.Range().max));
  };
  const NODE_PTR chirp = build.Compute({length, two}, [&](BODY_BUILDER& body, const EXPRS& at) {
    return Root(body, Value_of(body, at[0]) * Value_of(body, at[0]), length * 2, x.Dtype()).Part(at[1]);
  });
  const NODE_PTR filter = transformed(build.Compute({two.Lift(1), size, two}, [&](BODY_BUILDER& body, const EXPRS& at) {
    const EXPR distance = Min(at[1], size - at[1]);
    return Load_complex(body, chirp, {distance}, Inside({distance}, {length})).Conjugate().Part(at[2]);
  }));
  const NODE_PTR spectrum = transformed(build.Compute({batch, size, two}, [&](BODY_BUILDER& body, const EXPRS& at) {
    const EXPRS inside = at[1] < length;
    return (Load_complex(body, x, Part(at, 0, 2), inside) * Load_complex(body, chirp, {at[1]}, inside)).Part(at[2]);
  }));
  // An inverse transform is a forward one between conjugations.
  const NODE_PTR convolved = transformed(build.Compute({batch, size, two}, [&](BODY_BUILDER& body, const EXPRS& at) {
    return (Load_complex(body, spectrum, Part(at, 0, 2)) * Load_complex(body, filter, {two.Lift(0), at[1]}))
        .Conjugate()
        .Part(at[2]);
  }));
  return build.Compute({batch, length, two}, [&](BODY_BUILDER& body, const EXPRS& at) {
    const COMPLEX sum = Load_complex(body, convolved, Part(at, 0, 2), at[1] < size).Conjugate();
    return (sum * Load_complex(body, chirp, {at[1]})).Part(at[2]) / Number(body, size, x.Dtype());
  });
}

}  // namespace

NODE_PTR Fourier_transform(TENSOR_BUILDER& build, NODE_PTR x, const FOURIER& transform, const std::string& name) {
  // So short a transform costs little in f64, where its zeros come out as zeros.
  constexpr int64_t MAX_EXACT = 16;
  const EXPR length = transform.length;
  const size_t last = x.Rank() - 1;
  const int64_t parts = x.Shape()[last].Constant().value_or(0);
  if (transform.axis == last || parts < 1 || parts > 2)
    Fail("{} is not a signal along axis {}", x.Type().Text(), transform.axis);
  build.Glob().Require(length - 1, "a transform needs at least one point");
  const NODE_PTR moved = Axis_moved(build, x, transform.axis, last - 1);
  const EXPRS outer = Part(moved.Shape(), 0, last - 1);
  const EXPR batch = build.Glob().Product(outer);
  const NODE_PTR given = build.Reshape(moved, {batch, x.Shape()[transform.axis], x.Shape()[last]});
  const bool is_real = transform.is_inverse && transform.is_one_sided;
  const DTYPE wide = x.Dtype() == DTYPE::F64 || length.Range().max <= MAX_EXACT ? DTYPE::F64 : DTYPE::F32;

  // The inverse conjugates on both sides. A real signal's upper frequencies are the conjugates of its lower ones.
  const NODE_PTR signal = build.Compute({batch, length, x.Shape()[last]}, [&](BODY_BUILDER& body, const EXPRS& at) {
    const EXPR position = is_real ? Min(at[1], length - at[1]) : at[1];
    const SCALAR element = Cast(body.Load(given, With(at, 1, position), position < given.Shape()[1]), wide);
    if (!transform.is_inverse) return element;
    return Select(Within_guard(body, is_real ? at[2] > 0 && at[1] * 2 <= length : at[2] > 0), -element, element);
  });
  const std::vector<int64_t> radices = length.Constant() ? Radices(length.Range().max) : std::vector<int64_t>();
  const NODE_PTR whole = radices.empty() ? By_convolution(build, signal, name) : In_stages(build, signal, radices);

  const EXPRS own = {transform.is_one_sided && !is_real ? length / 2 + 1 : length, length.Lift(is_real ? 1 : 2)};
  const NODE_PTR result = build.Compute(Chained({{batch}, own}), [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR sum = body.Load(whole, at);
    if (!transform.is_inverse) return Cast(sum, x.Dtype());
    return Cast(Select(Within_guard(body, at[2] > 0), -sum, sum) / Number(body, length, wide), x.Dtype());
  });
  return Axis_moved(build, build.Reshape(result, Chained({outer, own})), last - 1, transform.axis);
}

}  // namespace air::onnx
