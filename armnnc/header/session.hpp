// Typed bindings, carried state and the checks of the contract, for the classes that `armnnc header` writes.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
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
    bool isRoom;
    std::string message;
};

// What the session writes into an input before each run.
struct Supply {
    enum Kind { Nothing, Positions, MaskAtEnd, MaskAtFront } kind = Nothing;
    double seen = 0, hidden = 0;
    std::size_t rows = 1;  // of a mask, which may have one for each new token
};

// What the generated class knows of a binding.
struct Port {
    Binding binding;
    std::string type;
    std::vector<unsigned> shape;
    float scale = 0;  // 0 if it is not quantised
    int offset = 0;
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
        Bytes none;
        Visit(none, [&](const auto& values) { found = sizeof *values.data(); });
        return found;
    }

    std::size_t Size() const {
        std::size_t size = ElementBytes();
        for (const unsigned each : shape) size *= each;
        return size;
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
                    return static_cast<double>(value) < each.low || static_cast<double>(value) > each.high;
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
    void Fill(Bytes& bytes, std::size_t position, std::size_t tokens) const {
        if (supply.kind == Supply::Nothing) return;
        const std::size_t columns = shape.back(), cached = std::min(position, columns - tokens);
        const std::size_t first = supply.kind == Supply::MaskAtEnd ? columns - tokens - cached : 0;
        Visit(bytes, [&](const auto& values) {
            for (std::size_t at = 0; at < values.size(); ++at) {
                const std::size_t column = at % columns, later = supply.rows - 1 - at / columns % supply.rows;
                const bool isSeen = first <= column && column + later < first + cached + tokens;
                if (supply.kind == Supply::Positions) values.SetReal(at, static_cast<double>(position + column));
                else values.SetReal(at, isSeen ? supply.seen : supply.hidden);
            }
        });
    }
};

// All that a session remembers.
struct State {
    struct Kept {
        Port port;
        Bytes bytes;
    };
    std::size_t position = 0;
    std::map<std::string, Kept> tensors{};
};

// What the generated class knows of its file.
struct Description {
    std::size_t graph;
    std::vector<Port> inputs, outputs;
    std::vector<Carried> carried;
    std::size_t tokensPerRun, capacity;  // no capacity is 0
    // The versions of libarmnn that are known to misread the file, that surely reads it, and the --target for older ones.
    std::array<int, 2> tooOld, newEnough;
    std::string olderTarget;
};

class Session {
public:
    // Clear it to run any input, without a look at the contract.
    bool check = true;
    // Set it to get the shortened result when a length outgrows its room. Otherwise Run throws OutsideContract.
    bool truncate = false;

    // Starts again from the initial state, or from empty caches.
    void Reset() {
        for (const Port& port : m_File.inputs)
            if (!port.initial.empty()) Fill(BytesOf(port), port.initial);
        m_Position = 0;
    }

    // How many tokens a decoder has read, or how many runs any other model has made, since the start.
    std::size_t Position() const { return m_Position; }

    State GetState() const {
        State state{m_Position};
        for (const Port& port : m_File.inputs)
            if (!port.initial.empty()) state.tensors.insert({port.binding.name, {port, BytesOf(port)}});
        return state;
    }

    // The state may come from another file, if that has the same carried inputs.
    void SetState(const State& state) {
        const auto form = [](const Port& port) { return std::tie(port.type, port.shape, port.scale, port.offset); };
        for (const auto& [name, own] : GetState().tensors) {
            const auto found = state.tensors.find(name);
            if (found == state.tensors.end() || form(found->second.port) != form(own.port) ||
                found->second.bytes.size() != own.bytes.size())
                throw std::invalid_argument("the state has nothing of the shape, type and scale of " + name);
        }
        for (const Port& port : m_File.inputs)
            if (!port.initial.empty()) BytesOf(port) = state.tensors.at(port.binding.name).bytes;
        m_Position = state.position;
    }

protected:
    Session(const std::string& path, const Options& options, Description file) : m_File(std::move(file)) {
        const std::array<int, 2> library{ARMNN_MAJOR_VERSION, ARMNN_MINOR_VERSION};
        const std::runtime_error tooNew(path + " is too new for this Arm NN; convert the source with --target " +
                                        m_File.olderTarget);
        if (library <= m_File.tooOld) throw tooNew;
        Bytes content = Read(path);
        SelectGraph(content, m_File.graph);
        try {
            m_Model.emplace(std::move(content), options, Bindings(m_File.inputs), Bindings(m_File.outputs), m_Tensors);
        } catch (const armnn::Exception&) {
            if (library < m_File.newEnough) throw tooNew;
            throw;
        }
        Compare(path, m_Model->inputs, m_File.inputs);
        Compare(path, m_Model->outputs, m_File.outputs);
        for (const Carried& each : m_File.carried) m_Model->Carry(each);
        Reset();
    }

    Bytes& Input(std::size_t position) { return *m_Model->inputs[position].bytes; }
    Bytes& Output(std::size_t position) { return *m_Model->outputs[position].bytes; }

    void Advance(bool slides) {
        if (m_File.capacity && !slides && m_Position + m_File.tokensPerRun > m_File.capacity)
            throw CacheFull("the cache is full: the file sees " + std::to_string(m_File.capacity) + " tokens");
        for (const Port& port : m_File.inputs) {
            port.Fill(BytesOf(port), m_Position, m_File.tokensPerRun);
            if (check) port.Check(BytesOf(port), truncate);
        }
        m_Model->Run(m_Position);
        m_Position += m_File.tokensPerRun;
        for (std::size_t at = 0; check && at < m_File.outputs.size(); ++at) m_File.outputs[at].Check(Output(at), truncate);
    }

private:
    Bytes& BytesOf(const Port& input) const { return m_Tensors.Input(input.binding.Key(), input.Size()); }

    static std::vector<Binding> Bindings(const std::vector<Port>& ports) {
        std::vector<Binding> bindings;
        for (const Port& each : ports) bindings.push_back(each.binding);
        return bindings;
    }

    static void Compare(const std::string& path, const std::vector<Binding>& found, const std::vector<Port>& wanted) {
        for (std::size_t at = 0; at < found.size(); ++at)
            if (!wanted[at].Fits(found[at].info))
                throw std::runtime_error(found[at].name + " has another shape, type or scale in " + path +
                                         "; write this header again, with `armnnc header`");
    }

    const Description m_File;
    mutable Tensors m_Tensors;
    std::optional<Model> m_Model;
    std::size_t m_Position = 0;
};

}  // namespace armnnc
