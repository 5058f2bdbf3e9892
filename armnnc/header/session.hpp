// Typed bindings and carried state, for the classes that `armnnc header` writes.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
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
template <typename T, unsigned... Sizes>
class Tensor {
public:
    using value_type = T;
    static constexpr std::array<unsigned, sizeof...(Sizes)> shape{Sizes...};
    const float scale;
    const int offset;

    Tensor(Binding& binding, float itsScale = 1, int itsOffset = 0)
        : scale(itsScale), offset(itsOffset), m_Values(reinterpret_cast<T*>(binding.bytes.data())) {}

    static constexpr std::size_t size() { return (std::size_t{1} * ... * Sizes); }
    T* data() const { return m_Values; }
    T* begin() const { return m_Values; }
    T* end() const { return m_Values + size(); }
    T& operator[](std::size_t index) const { return m_Values[index]; }

    double Real(std::size_t index) const {
        return (static_cast<double>(m_Values[index]) - offset) * static_cast<double>(scale);
    }

    // A quantised value is rounded as Arm NN does it, and saturates.
    void SetReal(std::size_t index, double real) const {
        if constexpr (std::is_same_v<T, Half>) {
            m_Values[index] = Half::Of(real);
        } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
            if (std::isnan(real)) throw std::invalid_argument("an integer input cannot hold NaN");
            const double steps = sizeof(T) > 2 ? real / static_cast<double>(scale)
                                               : static_cast<double>(static_cast<float>(real) / scale);
            const double stored = std::round(steps) + offset;
            constexpr T lowest = std::numeric_limits<T>::min(), highest = std::numeric_limits<T>::max();
            m_Values[index] = stored <= static_cast<double>(lowest)    ? lowest
                              : stored >= static_cast<double>(highest) ? highest
                                                                       : static_cast<T>(stored);
        } else {
            m_Values[index] = static_cast<T>(real);
        }
    }

private:
    T* m_Values;
};

// A decoder has read as many tokens as its caches hold.
struct CacheFull : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The mask and the positions that a decoder takes beside its tokens.
struct Decoding {
    std::size_t capacity, tokensPerRun;
    bool shifts;  // whether the caches have the newest position last; otherwise they are filled from the front

    void CheckRoom(std::size_t position) const {
        if (position + tokensPerRun > capacity)
            throw CacheFull("the cache is full: the file sees " + std::to_string(capacity) + " tokens");
    }

    // `rows` is 1, unless the mask has a row for each new token, which must not see the later ones.
    template <typename Mask>
    void SetMask(const Mask& mask, std::size_t position, std::size_t rows, double seen, double hidden) const {
        const std::size_t columns = Mask::shape.back(), read = position + tokensPerRun;
        const std::size_t oldest = shifts && read < capacity ? capacity - read : 0;
        const std::size_t end = shifts ? capacity : read;
        for (std::size_t at = 0; at < mask.size(); ++at) {
            const std::size_t column = at % columns, laterTokens = rows - 1 - at / columns % rows;
            mask.SetReal(at, oldest <= column && column + laterTokens < end ? seen : hidden);
        }
    }

    template <typename Positions>
    void SetPositions(const Positions& positions, std::size_t position) const {
        for (std::size_t at = 0; at < positions.size(); ++at)
            positions.SetReal(at, static_cast<double>(position + at % tokensPerRun));
    }
};

// All that a session remembers.
struct State {
    std::size_t position = 0;
    std::map<std::string, Binding> tensors{};
};

// What the generated class knows of its file.
struct Description {
    struct Expected {
        Binding binding;
        std::string type;
        std::vector<unsigned> shape;
        float scale = 0;  // 0 if it is not quantised
        int offset = 0;
    };
    struct Release {
        int majorVersion, minorVersion;  // of libarmnn
        std::string name;
    };
    std::vector<Expected> inputs, outputs;
    std::vector<Carried> carried;
    std::vector<Release> tooOld;
    std::size_t tokensPerRun;
};

class Session {
public:
    // Starts again from the initial state, or from empty caches.
    void Reset() {
        m_Model.Reset();
        m_Position = 0;
    }

    // How many tokens a decoder has read, or how many runs any other model has made, since the start.
    std::size_t Position() const { return m_Position; }

    State GetState() const {
        State state{m_Position};
        for (const Carried& pair : m_Model.carried)
            state.tensors[m_Model.inputs[pair.input].name] = m_Model.inputs[pair.input];
        return state;
    }

    // The state may come from another file, if that has the same carried inputs.
    void SetState(const State& state) {
        for (const Carried& pair : m_Model.carried) {
            const Binding& input = m_Model.inputs[pair.input];
            const auto found = state.tensors.find(input.name);
            if (found == state.tensors.end() || found->second.info != input.info ||
                found->second.bytes.size() != input.bytes.size())
                throw std::invalid_argument("the state has nothing of the shape, type and scale of " + input.name);
        }
        for (const Carried& pair : m_Model.carried)
            m_Model.inputs[pair.input].bytes = state.tensors.at(m_Model.inputs[pair.input].name).bytes;
        m_Position = state.position;
    }

protected:
    Session(const std::string& path, const Options& options, const Description& file)
        : m_Model(Content(path, file), options, Bindings(file.inputs), Bindings(file.outputs)),
          m_TokensPerRun(file.tokensPerRun) {
        Check(path, m_Model.inputs, file.inputs);
        Check(path, m_Model.outputs, file.outputs);
        for (const Carried& pair : file.carried) m_Model.Carry(pair);
    }

    Binding& Input(std::size_t position) { return m_Model.inputs[position]; }
    Binding& Output(std::size_t position) { return m_Model.outputs[position]; }

    void Advance() {
        m_Model.Run();
        m_Position += m_TokensPerRun;
    }

private:
    using Expected = Description::Expected;

    static Bytes Content(const std::string& path, const Description& file) {
        for (const Description::Release& release : file.tooOld)
            if (release.majorVersion == ARMNN_MAJOR_VERSION && release.minorVersion == ARMNN_MINOR_VERSION)
                throw std::runtime_error(path + " is too new for Arm NN " + release.name +
                                         "; convert the source with --target " + release.name);
        return Read(path);
    }

    static std::vector<Binding> Bindings(const std::vector<Expected>& expected) {
        std::vector<Binding> bindings;
        for (const Expected& each : expected) bindings.push_back(each.binding);
        return bindings;
    }

    static bool Fits(const armnn::TensorInfo& info, const Expected& expected) {
        std::vector<unsigned> shape;
        for (unsigned axis = 0; axis < info.GetNumDimensions(); ++axis) shape.push_back(info.GetShape()[axis]);
        const bool scalesAlike = expected.scale == 0 || (info.GetQuantizationScale() == expected.scale &&
                                                         info.GetQuantizationOffset() == expected.offset);
        return scalesAlike && shape == expected.shape && armnn::GetDataTypeName(info.GetDataType()) == expected.type;
    }

    static void Check(const std::string& path, const std::vector<Binding>& found, const std::vector<Expected>& wanted) {
        for (std::size_t at = 0; at < found.size(); ++at)
            if (!Fits(found[at].info, wanted[at]))
                throw std::runtime_error(found[at].name + " has another shape, type or scale in " + path +
                                         "; write this header again, with `armnnc header`");
    }

    Model m_Model;
    std::size_t m_TokensPerRun, m_Position = 0;
};

}  // namespace armnnc
