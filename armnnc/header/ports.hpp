// Typed bindings, with their limits and their padding, for the classes that `armnnc header` writes.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

namespace armnnc {

// A float16 number, for which C++17 has no type.
struct Half {
    std::uint16_t bits;

    static Half Of(double real) {
        const int sign = std::signbit(real) ? 0x8000 : 0;
        const double size = std::fabs(real);
        if (!(size < 65520)) return {static_cast<std::uint16_t>(sign | (std::isnan(real) ? 0x7e00 : 0x7c00))};
        const int exponent = std::max(std::ilogb(size), -14);
        const int fraction = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
        return {static_cast<std::uint16_t>(sign | (((exponent + 14) << 10) + fraction))};
    }

    explicit operator double() const {
        const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
        double size = exponent ? std::ldexp(1024 + fraction, exponent - 25) : std::ldexp(fraction, -24);
        if (exponent == 31) size = fraction ? std::nan("") : std::numeric_limits<double>::infinity();
        return bits & 0x8000 ? -size : size;
    }
};

// The stored values of an input or output, in C order. A real value is (stored - offset) * scale.
template <typename T>
class Values {
public:
    using value_type = T;
    const float scale;
    const int offset;

    Values(Bytes& bytes, float itsScale = 1, int itsOffset = 0) : scale(itsScale), offset(itsOffset), m_Bytes(&bytes) {}

    std::size_t size() const { return m_Bytes->size() / sizeof(T); }
    T* data() const { return reinterpret_cast<T*>(m_Bytes->data()); }
    T* begin() const { return data(); }
    T* end() const { return data() + size(); }
    T& operator[](std::size_t index) const { return data()[index]; }

    double Real(std::size_t index) const {
        return (static_cast<double>(data()[index]) - offset) * static_cast<double>(scale);
    }

    // A quantised value is rounded as Arm NN does it, and saturates.
    void SetReal(std::size_t index, double real) const {
        if constexpr (std::is_same_v<T, Half>) {
            data()[index] = Half::Of(real);
        } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
            if (std::isnan(real)) throw std::invalid_argument("an integer input cannot hold NaN");
            const double steps = sizeof(T) > 2 ? real / static_cast<double>(scale)
                                               : static_cast<double>(static_cast<float>(real) / scale);
            const double stored = std::round(steps) + offset;
            constexpr T lowest = std::numeric_limits<T>::min(), highest = std::numeric_limits<T>::max();
            data()[index] = stored <= static_cast<double>(lowest)    ? lowest
                            : stored >= static_cast<double>(highest) ? highest
                                                                     : static_cast<T>(stored);
        } else {
            data()[index] = static_cast<T>(real);
        }
    }

private:
    Bytes* m_Bytes;
};

template <typename T, unsigned... Sizes>
struct Tensor : Values<T> {
    using Values<T>::Values;
    static constexpr std::array<unsigned, sizeof...(Sizes)> shape{Sizes...};
    static constexpr std::size_t size() { return (std::size_t{1} * ... * Sizes); }
};

// The real part of an input or output whose length varies.
struct Buffer {
    Bytes bytes{};
    std::vector<unsigned> shape{};
};

// Its values lie side by side, with no padding. Resize and Run may move them.
template <typename T>
struct Array : Values<T> {
    Array(Buffer& buffer, float itsScale = 1, int itsOffset = 0)
        : Values<T>(buffer.bytes, itsScale, itsOffset), shape(buffer.shape) {}
    const std::vector<unsigned>& shape;
};

// An input is not one that the file was made for, or a length has outgrown its room.
struct OutsideContract : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// A decoder has read as many tokens as its caches hold.
struct CacheFull : OutsideContract {
    using OutsideContract::OutsideContract;
};

// Of stored values. The message has {} for the value that lies outside.
struct Limits {
    double low, high;
    bool isRoom, passesInfinity;
    std::string message;
};

// What the session writes into an input before each run.
struct Supply {
    enum Kind { Nothing, Length, Positions, MaskEnd, MaskFront, MaskApart } kind = Nothing;
    double seen = 0, hidden = 0;  // the padding of any input holds `hidden` too
    std::size_t rows = 1;         // of a mask, which may have one for each new token
    std::size_t symbol = 0;       // of a length
};

// For each symbol of the file, in the order of the description.
using Lengths = std::vector<std::size_t>;
constexpr std::size_t none = std::numeric_limits<std::size_t>::max();

// The size of its real part follows from a symbol's length, or is what the output at `count` says.
struct Axis {
    std::size_t axis, symbol;
    long factor, constant;
    std::size_t count;
};

// What the generated class knows of a binding.
struct Port {
    Binding binding;
    std::string type;
    std::vector<unsigned> shape;
    float scale = 0;  // 0 if it is not quantised
    int offset = 0;
    bool varies = false;  // then the user has a Buffer, and not the graph's own tensor
    std::vector<Axis> axes{};
    std::vector<Limits> limits{};
    Supply supply{};
    Bytes initial{};  // for a carried input: repeated to fill it for the first run

    // Gives the bytes to `work` as Values of their type.
    template <typename Work>
    void Visit(Bytes& bytes, Work work) const {
        const float step = scale == 0 ? 1 : scale;
        if (type == "Float32") work(Values<float>(bytes));
        else if (type == "Float16") work(Values<Half>(bytes));
        else if (type == "Signed32") work(Values<std::int32_t>(bytes, step, offset));
        else if (type == "Signed64") work(Values<std::int64_t>(bytes));
        else if (type == "QSymm16") work(Values<std::int16_t>(bytes, step, offset));
        else if (type == "QAsymmU8" || type == "Boolean") work(Values<std::uint8_t>(bytes, step, offset));
        else work(Values<std::int8_t>(bytes, step, offset));
    }

    std::size_t ElementBytes() const {
        std::size_t found = 0;
        Bytes empty;
        Visit(empty, [&](const auto& values) { found = sizeof *values.data(); });
        return found;
    }

    std::size_t Size() const { return Size(shape); }

    std::size_t Size(const std::vector<unsigned>& sizes) const {
        std::size_t size = ElementBytes();
        for (const unsigned each : sizes) size *= each;
        return size;
    }

    std::vector<unsigned> ShapeAt(const Lengths& lengths) const {
        std::vector<unsigned> sizes = shape;
        for (const Axis& each : axes)
            if (each.count == none) {
                const long size = each.factor * static_cast<long>(lengths[each.symbol]) + each.constant;
                sizes[each.axis] = static_cast<unsigned>(std::max(size, 0L));
            }
        return sizes;
    }

    bool Fits(const armnn::TensorInfo& info) const {
        std::vector<unsigned> found;
        for (unsigned axis = 0; axis < info.GetNumDimensions(); ++axis) found.push_back(info.GetShape()[axis]);
        const bool scalesAlike =
            scale == 0 || (info.GetQuantizationScale() == scale && info.GetQuantizationOffset() == offset);
        return scalesAlike && found == shape && armnn::GetDataTypeName(info.GetDataType()) == type;
    }

    // NaN has no size, and the source passes it on.
    void Check(Bytes& bytes, bool truncates) const {
        for (const Limits& each : limits)
            if (!(truncates && each.isRoom)) Visit(bytes, [&](const auto& values) {
                const auto isOutside = [&](auto value) {
                    const auto number = static_cast<double>(value);
                    return (number < each.low || number > each.high) && !(each.passesInfinity && std::isinf(number));
                };
                const auto found = std::find_if(values.begin(), values.end(), isOutside);
                if (found == values.end()) return;
                std::ostringstream number;
                number.precision(10);
                number << values.Real(static_cast<std::size_t>(found - values.begin()));
                throw OutsideContract(std::string(each.message).replace(each.message.find("{}"), 2, number.str()));
            });
    }

    // For a run that reads so many `tokens`, after `position` earlier ones.
    void Fill(Bytes& bytes, std::size_t position, std::size_t tokens, const Lengths& lengths) const {
        if (supply.kind == Supply::Nothing) return;
        const std::size_t columns = shape.back(), cached = std::min(position, columns - tokens);
        const std::size_t firstNew = supply.kind == Supply::MaskFront ? cached : columns - tokens;
        const std::size_t firstFilled = supply.kind == Supply::MaskEnd ? firstNew - cached : 0;
        Visit(bytes, [&](const auto& values) {
            for (std::size_t at = 0; at < values.size(); ++at) {
                const std::size_t column = at % columns, later = supply.rows - 1 - at / columns % supply.rows;
                const bool isFilled = firstFilled <= column && column < firstFilled + cached;
                const bool isNew = firstNew <= column && column + later < firstNew + tokens;
                if (supply.kind == Supply::Length) values.SetReal(at, static_cast<double>(lengths[supply.symbol]));
                else if (supply.kind == Supply::Positions) values.SetReal(at, static_cast<double>(position + column));
                else values.SetReal(at, isFilled || isNew ? supply.seen : supply.hidden);
            }
        });
    }

    void FillWithPadding(Bytes& bytes) const {
        Bytes one(ElementBytes());
        Visit(one, [&](const auto& values) { values.SetReal(0, supply.hidden); });
        armnnc::Fill(bytes, one);
    }

    // Copies a block of those `sizes` from one array's first corner to another's.
    void Copy(const std::uint8_t* from, std::vector<unsigned> fromShape, std::uint8_t* to, std::vector<unsigned> toShape,
              const std::vector<unsigned>& sizes) const {
        const std::size_t row = sizes.back() * ElementBytes();
        for (std::size_t at = 0; row && at < Size(sizes) / row; ++at) {
            std::size_t rest = at, source = 0, target = 0, fromStep = ElementBytes(), toStep = fromStep;
            for (std::size_t axis = sizes.size() - 1; axis > 0; --axis) {
                fromStep *= fromShape[axis];
                toStep *= toShape[axis];
                source += rest % sizes[axis - 1] * fromStep;
                target += rest % sizes[axis - 1] * toStep;
                rest /= sizes[axis - 1];
            }
            std::memcpy(to + target, from + source, row);
        }
    }

    // Where a symbol's entry of that number begins in an array of this shape.
    std::size_t Offset(const std::vector<unsigned>& sizes, std::size_t symbol, std::size_t entry) const {
        for (const Axis& each : axes)
            if (each.count == none && each.symbol == symbol) {
                const std::vector<unsigned> inner(sizes.begin() + static_cast<long>(each.axis) + 1, sizes.end());
                return entry * static_cast<std::size_t>(each.factor) * Size(inner);
            }
        return 0;
    }
};

}  // namespace armnnc
